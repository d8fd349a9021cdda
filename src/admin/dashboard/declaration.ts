// What clients have asked a queue to be, and the way to undo that.
import { confirmThen } from "./actions.ts";
import { act, channelPath } from "./api.ts";
import { type Channel, labelOf } from "./channel-facts.ts";
import { type Child, h } from "./dom.ts";
import { duration } from "./format.ts";
import { button, card, muted, pairs, since } from "./parts.ts";

const LIFETIMES = {
  kept: "Until it is removed",
  connection: "Until its connection closes",
  consumers: "Until its last consumer leaves",
} as const;

function isDeclared({ pattern, kind, settings, max_unused_ms }: Channel): boolean {
  return pattern === "queues" && (kind !== "ordinary" || max_unused_ms !== null || Object.keys(settings).length > 0);
}

function bindingView({ topic, selector }: Channel["bindings"][number]): HTMLElement {
  const condition = selector === null ? [] : [muted(" where "), h("code", {}, selector)];
  return h("div", {}, h("code", {}, topic), ...condition);
}

export function declarationCard(channel: Channel): Child {
  if (!isDeclared(channel)) return undefined;
  const { bindings, lifetime, owner, unused_since, max_unused_ms, settings } = channel;
  const facts: [string, Child][] = [
    ["Collects from", bindings.length > 0 && h("div", {}, ...bindings.map(bindingView))],
    ["Lasts", lifetime && LIFETIMES[lifetime]],
    ["Owner", owner],
    ["Unused for", unused_since && since(unused_since, "")],
    ["Removed if unused for", max_unused_ms !== null && duration(max_unused_ms / 1000)],
    ...Object.entries(settings).map(([name, value]): [string, Child] => [name, String(value)]),
  ];
  return card("Details", h("div", { class: "content" }, pairs(facts.filter(([, value]) => value))));
}

export function removeButton(channel: Channel): Child {
  if (!isDeclared(channel)) return undefined;
  const label = labelOf(channel);
  const unbound = channel.bindings.length > 0 ? "It stops collecting events. " : "";
  const consequence = `${unbound}Every message is discarded, and its consumers are disconnected. This cannot be undone.`;
  const remove = async (): Promise<string> => {
    await act("DELETE", channelPath(channel));
    location.hash = "#/channels";
    return `Removed ${label}`;
  };
  const ask = (): void => confirmThen({ title: `Remove ${label}?`, consequence, verb: "Remove" }, remove);
  return button("Remove", ask, { kind: "danger" });
}
