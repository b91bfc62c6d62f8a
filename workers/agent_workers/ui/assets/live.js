// Keeps a page fresh by fetching it again, and sends its forms without leaving it. Without this script, pages and
// forms still work.

import { morph } from "./morph.js";
import { holdsAim, refuseStrayClick, steadily, watchingAim } from "./steady.js";

let timer;
let latest = 0; // the number of the newest request: an earlier one's response is out of date

async function load(url, options) {
  const response = await fetch(url, { signal: AbortSignal.timeout(30_000), ...options }).catch(() => {
    throw new Error("The gateway doesn't answer.");
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok && response.type !== "opaqueredirect") {
    throw new Error(page.getElementById("problem")?.textContent ?? `The gateway answered ${response.status}.`);
  }
  return { page, response };
}

async function refresh() {
  if (document.hidden || !document.body.dataset.refresh) return;
  const request = ++latest;
  const began = performance.now();
  const cards = [...document.querySelectorAll("[data-card]")].map((card) => card.dataset.card).join(" ");
  let problem = "";
  try {
    const { page, response } = await load(location.href, { headers: { "X-Cards": cards } });
    if (response.redirected) throw new Error("You are signed out. Reload to sign in.");
    if (request === latest) show(page);
  } catch (error) {
    problem = `This page isn't up to date. ${error.message}`;
  }
  announce("stale", problem);
  schedule(performance.now() - began);
}

// A page that the gateway is slow to render is refreshed less often.
function schedule(took = 0) {
  clearTimeout(timer);
  timer = setTimeout(refresh, Math.max(document.body.dataset.refresh * 1000, Math.min(took * 2, 10_000)));
}

function announce(id, words) {
  const banner = document.getElementById(id);
  if (banner.textContent !== words) banner.textContent = words;
}

function show(page) {
  const atEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 8;
  const following = [...document.querySelectorAll("[data-follow]")].filter((box) => atEnd(box) && !holdsAim(box));
  document.title = page.title;
  steadily(() => {
    morph(document.body, page.body);
    following.forEach(scrollToEnd);
  });
}

function scrollToEnd(box) {
  box.scrollTop = box.scrollHeight;
}

// Submits a form without leaving the page, so that an error doesn't clear what was typed in any of the page's forms.
async function send(event) {
  const form = event.target;
  if (form.method !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const body = new URLSearchParams(new FormData(form, event.submitter));
  // A half-typed date has no value, and would pass for one that was left empty.
  [...form.elements].filter((field) => field.validity.badInput).forEach((field) => body.set(field.name, "?"));
  const stays = "stay" in form.dataset;
  sayIn(form, "");
  form.ariaBusy = "true";
  try {
    const { page, response } = await load(form.action, { method: "POST", body, redirect: stays ? "manual" : "follow" });
    latest++; // a refresh that is under way may show the page as it was before this form
    if (stays) confirmAnswer(form);
    else if (response.url !== location.href.split("#")[0]) return location.assign(response.url);
    else form.reset(); // a refresh never touches what was typed
    if (!document.body.dataset.refresh) show(page);
  } catch (error) {
    sayIn(form, error.message);
  }
  form.ariaBusy = null;
  await refresh();
}

// The refresh that follows says who answered and how, but it may fail.
function confirmAnswer(form) {
  for (const part of form.querySelectorAll("fieldset:enabled")) {
    part.querySelector("[role=status]")?.replaceChildren("Your answer was taken.");
    part.disabled = true;
  }
}

function sayIn(form, words) {
  const box = form.querySelector(".form-error");
  steadily(() => (box.querySelector("[role=alert]").textContent = words));
  if (words) watchingAim(() => box.scrollIntoView({ block: "nearest" }));
}

document.addEventListener("click", (event) => {
  announce("stray", refuseStrayClick(event) ? "The page changed under your pointer. Click again if you meant this." : "");
  if (event.target.matches(".form-error button") && !event.defaultPrevented) sayIn(event.target.form, "");
});
document.addEventListener("submit", send);
document.addEventListener("visibilitychange", refresh);
addEventListener("pageshow", () => [...document.forms].forEach((form) => (form.ariaBusy = null)));
document.querySelectorAll("[data-follow]").forEach(scrollToEnd);
schedule();
