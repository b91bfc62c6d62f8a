// Keeps a page fresh by fetching it again and changing only what differs, so that focus, selection, scrolling,
// opened sections and half-filled forms stay as they are. Without this script, pages and forms still work.

let timer;
let latest = 0; // the number of the newest request: an earlier one's response is out of date

async function load(url, options) {
  const response = await fetch(url, { signal: AbortSignal.timeout(30_000), ...options }).catch(() => {
    throw new Error("The gateway doesn't answer.");
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) {
    throw new Error(page.getElementById("problem")?.textContent ?? `The gateway answered ${response.status}.`);
  }
  return { page, response };
}

async function refresh() {
  if (document.hidden || !document.body.dataset.refresh) return;
  const request = ++latest;
  const began = performance.now();
  let problem = "";
  try {
    const { page, response } = await load(location.href);
    if (response.redirected) throw new Error("You are signed out. Reload to sign in.");
    if (request === latest) show(page);
  } catch (error) {
    problem = `This page isn't up to date. ${error.message}`;
  }
  const stale = document.getElementById("stale");
  if (stale.textContent !== problem) stale.textContent = problem;
  schedule(performance.now() - began);
}

// A page that the gateway is slow to render is refreshed less often.
function schedule(took = 0) {
  clearTimeout(timer);
  timer = setTimeout(refresh, Math.max(document.body.dataset.refresh * 1000, Math.min(took * 2, 10_000)));
}

function show(page) {
  const atEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 8;
  const following = [...document.querySelectorAll("[data-follow]")].filter(atEnd);
  document.title = page.title;
  morph(document.body, page.body);
  following.forEach(scrollToEnd);
}

function scrollToEnd(box) {
  box.scrollTop = box.scrollHeight;
}

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || old.matches("[data-keep], input, textarea")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy") continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  morphChildren(old, fresh);
}

// Pairs each old child with a fresh one: by id, or else by tag and order. Moving an element would take its focus away.
// So unpaired children are removed first, and white space between tags is never paired. The paired children are then
// already in order, and none has to move.
function morphChildren(old, fresh) {
  const key = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
  const pairable = [...old.childNodes].filter((node) => node.nodeValue?.trim() !== "");
  const spare = Map.groupBy(pairable, key);
  const wanted = [...fresh.childNodes];
  const partners = wanted.map((node) => node.nodeValue?.trim() !== "" && spare.get(key(node))?.shift());
  const kept = new Set(partners);
  [...old.childNodes].filter((node) => !kept.has(node)).forEach((node) => node.remove());

  let next = old.firstChild;
  wanted.forEach((node, index) => {
    const partner = partners[index];
    if (partner) morph(partner, node);
    if (partner === next) next = next.nextSibling;
    else old.insertBefore(partner || node, next);
  });
}

// Submits a form without leaving the page, so that an error doesn't clear what was typed in any of the page's forms.
async function send(event) {
  const form = event.target;
  if (form.method !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const errorBox = form.querySelector(".form-error");
  const body = new URLSearchParams(new FormData(form, event.submitter));
  errorBox.textContent = "";
  form.ariaBusy = "true";
  try {
    const { page, response } = await load(form.action, { method: "POST", body });
    latest++; // a refresh that is under way may show the page as it was before this form
    if (response.url !== location.href.split("#")[0]) return location.assign(response.url);
    form.reset(); // a refresh never touches what was typed
    show(page);
  } catch (error) {
    errorBox.textContent = error.message;
  }
  form.ariaBusy = null;
}

// In the inbox, the second half of a double click could land on the next run's button.
document.addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.preventDefault());
document.addEventListener("submit", send);
document.addEventListener("visibilitychange", refresh);
addEventListener("pageshow", () => [...document.forms].forEach((form) => (form.ariaBusy = null)));
document.querySelectorAll("[data-follow]").forEach(scrollToEnd);
schedule();
