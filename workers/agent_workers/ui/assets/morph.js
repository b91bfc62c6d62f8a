// Makes a part of the page look like a fresh copy by changing only what differs, so that focus, selection, scrolling,
// opened sections and half-filled forms stay as they are. A template steers this with three attributes:
//
// data-keep   the element is the script's, and is left alone.
// data-patch  the fresh element is only an excerpt. It says whether the old one is disabled, and updates the parts that
//             it has by id.
// data-still  while the pointer is over the element, its children are updated by id, but none is added or removed.

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (fresh.matches("[data-patch]")) {
    old.toggleAttribute("disabled", fresh.hasAttribute("disabled"));
    return morphById(old, fresh);
  }
  if (old.isEqualNode(fresh) || old.matches("[data-keep], input, textarea")) return;
  if (old.matches("[data-still]:hover")) return morphById(old, fresh);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy") continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  morphChildren(old, fresh);
}

function morphById(old, fresh) {
  for (const part of fresh.querySelectorAll(":scope > [id]")) {
    const partner = old.querySelector(`#${CSS.escape(part.id)}`);
    if (partner) morph(partner, part);
  }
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
  const paired = new Set(partners);
  [...old.childNodes].filter((node) => !paired.has(node) && !isInUse(node)).forEach((node) => node.remove());

  let next = old.firstChild;
  wanted.forEach((node, index) => {
    while (next && !paired.has(next)) next = next.nextSibling;
    const partner = partners[index];
    if (partner) morph(partner, node);
    if (partner === next) next = next.nextSibling;
    else old.insertBefore(partner || node, next);
  });
}

// A form that the fresh page lacks stays while it is being sent, shows an error or holds what someone has typed.
function isInUse(node) {
  const within = (selector) => [node, ...(node.querySelectorAll?.(selector) ?? [])].filter((each) => each.matches?.(selector));
  const isTypedIn = (box) => box.value !== box.defaultValue;
  return within("[aria-busy], .form-error :not(button, :empty)").length > 0 || within("textarea").some(isTypedIn);
}
