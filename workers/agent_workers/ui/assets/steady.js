// Keeps a change to the page from putting another control under the pointer, where a click meant for the old one would
// land on it.

const CONTROL = "a, button, input, select, textarea, label, summary";

let pointer; // where a mouse rests. A finger has no position until it taps
let intruder; // a control that came under the pointer, which hasn't moved since

const atPointer = (selector) => (pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(selector)) ?? null;

export function holdsAim(box) {
  return box.contains(atPointer(CONTROL));
}

// If the change moves the control or form under the pointer, the page scrolls along with it.
export function steadily(change) {
  const anchor = atPointer(`${CONTROL}, form`);
  const top = anchor?.getBoundingClientRect().top;
  watchingAim(() => {
    change();
    if (anchor?.checkVisibility()) scrollBy(0, anchor.getBoundingClientRect().top - top);
  });
}

// Scrolling can't help if the control has gone, or the page is too short. The first click is then not for the new one.
export function watchingAim(change) {
  const aim = atPointer(CONTROL);
  const address = aim?.href;
  change();
  const now = atPointer(CONTROL);
  if (now !== aim || now?.href !== address) intruder = now;
}

export function refuseStrayClick(event) {
  const isStray = event.detail > 0 && intruder?.contains(event.target);
  intruder = null;
  // The second half of a double click may land on the next page, where the pointer's place isn't known yet.
  if (isStray || (event.detail > 1 && event.target.closest("button"))) event.preventDefault();
  return isStray;
}

addEventListener("pointermove", ({ clientX: x, clientY: y, pointerType }) => {
  if (pointerType === "touch" || (pointer && Math.hypot(x - pointer.x, y - pointer.y) < 3 && intruder)) return;
  [pointer, intruder] = [{ x, y }, null];
});
document.documentElement.addEventListener("pointerleave", () => (pointer = intruder = null));
addEventListener("wheel", () => (intruder = null), { passive: true });
