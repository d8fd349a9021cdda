// What the keyboard does on every page.

/** Two presses of Enter within this time count as one, as the two clicks of a double click do. */
const DOUBLE_PRESS_MS = 500;

let lastKey: KeyboardEvent | undefined;
/** What last had the focus outside a dialog, and then each element around it. */
let focusTrail: Element[] = [];

export function focusHeading(): void {
  document.querySelector("h1")?.focus({ preventScroll: true });
}

function focusSearch(event: KeyboardEvent): void {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  const search = document.querySelector<HTMLInputElement>("input[type=search]");
  if (event.key !== "/" || typing || !search) return;
  event.preventDefault();
  search.focus();
}

/** A key that is held down repeats, and each repeat of Enter would send the form, or press the button, again. */
function ignoreRepeatedEnter(event: KeyboardEvent): void {
  const { key, target, timeStamp } = event;
  const isInForm = target instanceof Element && target.closest("form") !== null;
  const isDouble = lastKey?.key === key && lastKey.target === target && timeStamp - lastKey.timeStamp < DOUBLE_PRESS_MS;
  lastKey = event;
  if (key === "Enter" && (event.repeat || (isDouble && isInForm)) && !(target instanceof HTMLTextAreaElement))
    event.preventDefault();
}

function noteFocus(event: FocusEvent): void {
  const trail = event.composedPath().filter((each) => each instanceof Element);
  if (!trail[0]?.closest("dialog")) focusTrail = trail;
}

/** A browser forgets the keyboard's place when its element goes, so the nearest thing around that takes the focus. */
function keepFocus(): void {
  if (document.activeElement !== document.body || focusTrail[0]?.isConnected !== false) return;
  const nearest = focusTrail.find((each) => each.isConnected && each.matches(".rows, .card"));
  if (!(nearest instanceof HTMLElement)) return void focusHeading();
  nearest.tabIndex = -1;
  nearest.focus({ preventScroll: true });
}

export function handleKeyboard(): void {
  addEventListener("keydown", focusSearch);
  addEventListener("keydown", ignoreRepeatedEnter);
  addEventListener("input", () => {
    lastKey = undefined;
  });
  addEventListener("focusin", noteFocus);
  new MutationObserver(keepFocus).observe(document.body, { childList: true, subtree: true });
}
