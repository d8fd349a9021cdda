// The small pieces that pages are made of.
import { type Child, h } from "./dom.ts";
import { dateTime, duration, number } from "./format.ts";
import { server } from "./state.ts";

export type Tone = "good" | "warn" | "bad" | "plain";

export interface Page {
  readonly title: string;
  readonly content: Child[];
  /** Called about once a second while the page is shown. */
  refresh?(): Promise<unknown>;
  dispose?(): void;
}

export function heading(title: string, about: Child, ...actions: Child[]): HTMLElement {
  const titles = h("div", {}, h("h1", { tabindex: "-1" }, title), h("p", {}, about));
  return h("header", { class: "page-heading" }, titles, h("div", { class: "actions" }, ...actions));
}

export function card(title: string, ...content: Child[]): HTMLElement {
  return h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title)), ...content);
}

export function badge(text: string, tone: Tone = "plain"): HTMLElement {
  return h("span", { class: `badge ${tone}` }, text);
}

export function muted(text: string): HTMLElement {
  return h("span", { class: "muted" }, text);
}

export function empty(title: string, hint: string): HTMLElement {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, hint));
}

export function tile(label: string, value: Child, note?: Child): HTMLElement {
  return h("div", { class: "card tile" }, h("dt", {}, label), h("dd", {}, value), h("dd", { class: "note" }, note));
}

/** A button that stays focusable while it cannot be used, so that the keyboard keeps its place. */
export function button(
  label: string,
  action: () => unknown,
  { kind = "", enabled = true, name = "" } = {},
): HTMLElement {
  const attributes = { type: "button", class: kind, "aria-disabled": !enabled && "true", "aria-label": name || false };
  return h("button", { ...attributes, "data-key": label, onclick: () => enabled && action() }, label);
}

export function select(label: string, choices: Record<string, string>): HTMLSelectElement {
  const options = Object.entries(choices).map(([value, text]) => h("option", { value }, text));
  return h("select", { "aria-label": label }, ...options);
}

/** What the back end cannot tell is never shown as zero. */
export function figure(value: number | null, format: (value: number) => string = number): Child {
  if (value === null) return h("span", { class: "muted unavailable" }, "unavailable");
  return value === 0 ? muted(format(0)) : format(value);
}

/** A figure that is trouble unless it is zero. */
export function alarming(value: number | null, format: (value: number) => string = number): Child {
  return value ? h("span", { class: "alarming" }, format(value)) : figure(value, format);
}

export function since(time: string, suffix = " ago"): HTMLElement {
  return h("time", { datetime: time, title: dateTime(time) }, duration(server.secondsSince(time)) + suffix);
}

export function connectionLink(id: string, clientId: string): HTMLElement {
  return h("a", { class: "name", href: `#/connections/${encodeURIComponent(id)}`, title: clientId }, clientId);
}

export function pairs(entries: [string, Child][]): HTMLElement {
  return h("dl", { class: "pairs" }, ...entries.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}
