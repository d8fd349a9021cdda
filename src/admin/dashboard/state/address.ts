// Where the operator is: `#/channels?search=orders&page=2`. What a page shows is in its address, so that a link, a
// reload and Back all lead to the same rows.
import { useState } from "preact/hooks";
import { type Query, withQuery } from "../api/client.ts";
import { Signal, useSignal } from "./signal.ts";

const MAX_DRAFTS = 20;
/** How long a page has to grow back to where it was scrolled. */
const SCROLL_PATIENCE_MS = 1500;
const SCROLL_REST_MS = 150;

export type Parameters = Partial<Record<string, string>>;

interface PageAddress {
  readonly path: string;
  readonly parameters: Parameters;
}

function here(): PageAddress {
  const [path = "", ...query] = location.hash.split("?");
  return { path, parameters: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export const pageAddress = new Signal(here());

export function useParameters(): Parameters {
  return useSignal(pageAddress).parameters;
}

/** Replaces the history's entry, so that Back leaves the page and does not undo each key that was typed. */
export function setParameters(changed: Query): void {
  const { path, parameters } = pageAddress.value;
  history.replaceState(history.state, "", withQuery(path || "#/", { ...parameters, ...changed }));
  pageAddress.set(here());
}

/** A whole number from an address that anyone may have typed. */
export function wholeNumber(text: string | undefined): number | undefined {
  return text && /^\d+$/.test(text) && Number.isSafeInteger(Number(text)) ? Number(text) : undefined;
}

const drafts = new Map<string, unknown>();

function entryId(): string {
  if (!history.state?.id) history.replaceState({ ...history.state, id: String(Math.random()) }, "");
  return history.state.id;
}

/** What is typed into a form, which Back brings again and a link does not. It stays out of the address and off the disk. */
export function useDraft<T extends object>(initial: T): [T, (changed: Partial<T>) => void] {
  const [key] = useState(entryId);
  const [draft, setDraft] = useState((drafts.get(key) as T | undefined) ?? initial);
  const change = (changed: Partial<T>): void =>
    setDraft((old) => {
      const next = { ...old, ...changed };
      drafts.delete(key);
      drafts.set(key, next);
      for (const oldest of [...drafts.keys()].slice(0, -MAX_DRAFTS)) drafts.delete(oldest);
      return next;
    });
  return [draft, change];
}

let scrollTimer: number | undefined;
let restoring: ResizeObserver | undefined;

function stopRestoring(): void {
  restoring?.disconnect();
  restoring = undefined;
}

function saveScroll(): void {
  if (!restoring) history.replaceState({ ...history.state, scroll: scrollY }, "");
}

/** The browser would do this before the rows are there. */
function restoreScroll(): void {
  const top: number = history.state?.scroll ?? 0;
  stopRestoring();
  clearTimeout(scrollTimer);
  scrollTo(0, top);
  if (top === 0) return;
  restoring = new ResizeObserver(() => scrollTo(0, top));
  restoring.observe(document.body);
  setTimeout(stopRestoring, SCROLL_PATIENCE_MS);
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(saveScroll, SCROLL_REST_MS);
});
addEventListener("click", saveScroll, { capture: true });
for (const input of ["wheel", "pointerdown", "keydown"]) addEventListener(input, stopRestoring, { passive: true });
addEventListener("hashchange", () => {
  pageAddress.set(here());
  restoreScroll();
});
restoreScroll();
