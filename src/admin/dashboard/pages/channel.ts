import { hasWildcard } from "../../../broker/channel.ts";
import { confirmThen } from "../actions.ts";
import { act, channelPath, type Data, get, nothingIfMissing } from "../api.ts";
import {
  type Channel,
  type ChannelName,
  destinationOf,
  keepsMessages,
  kindBadge,
  labelOf,
  oldestOf,
  originOf,
  troubleOf,
} from "../channel-facts.ts";
import { Chart } from "../chart.ts";
import { declarationCard, removeButton } from "../declaration.ts";
import { type Child, h, update } from "../dom.ts";
import { bytes, counted, number } from "../format.ts";
import { History } from "../history.ts";
import { MessageBrowser } from "../message-browser.ts";
import { button, figure, heading, muted, type Page, since, tile } from "../parts.ts";
import { server } from "../state.ts";
import { List } from "../table.ts";
import { CONNECTION_COLUMNS } from "./connections.ts";

/** A channel that nobody uses is not listed, but it can still be looked at and sent to. */
function unused({ pattern, name }: ChannelName): Channel {
  const kept = server.overview?.backend === "embedded" ? 0 : null;
  const absent = { oldest_age_seconds: null, first_sequence: null, last_sequence: null, last_sent_at: null };
  const quiet = { consumers: 0, unsettled: 0, sent: 0, sent_bytes: 0, delivered: 0, expired: 0 };
  const undeclared = {
    lifetime: null,
    bindings: [],
    owner: null,
    unused_since: null,
    max_unused_ms: null,
    settings: {},
  };
  const figures = { depth: kept, bytes: kept, delayed: kept, send_rate: 0, deliver_rate: 0 };
  return { pattern, name, kind: "ordinary", ...figures, ...absent, ...quiet, ...undeclared };
}

function tilesOf(channel: Channel): Child[] {
  const { pattern, delayed, expired, last_sent_at } = channel;
  const kept = keepsMessages(channel);
  return [
    kept && tile("Depth", figure(channel.depth), channel.bytes !== null && bytes(channel.bytes)),
    kept && tile("Oldest message", oldestOf(channel), delayed ? `${number(delayed)} more delayed` : null),
    tile("Consumers", figure(channel.consumers), pattern === "queues" && `${number(channel.unsettled)} unsettled`),
    tile("Sent", figure(channel.sent), last_sent_at && h("span", {}, "last ", since(last_sent_at))),
    tile("Delivered", figure(channel.delivered), expired > 0 && `${number(expired)} expired`),
  ];
}

function actionsOf(channel: Channel, changed: () => unknown): Child[] {
  const path = channelPath(channel);
  const origin = originOf(channel);
  const enabled = channel.depth !== 0 || Boolean(channel.delayed);
  const moveBack = (): void => {
    const consequence = `They go to the end of ${origin} and are delivered again. Mend what made them fail first.`;
    confirmThen({ title: "Move the dead letters back?", consequence, verb: "Move back" }, async () => {
      const { count } = await act<Data<"Affected">>("POST", `${path}/move-back`).finally(changed);
      return `Moved ${counted(count, "message")} back to ${origin}`;
    });
  };
  const purge = (): void => {
    const spared = channel.pattern === "queues" ? ", except those that a consumer holds now" : "";
    const consequence = `Every message is discarded${spared}. This cannot be undone.`;
    confirmThen({ title: `Purge ${labelOf(channel)}?`, consequence, verb: "Purge" }, async () => {
      const { count } = await act<Data<"Affected">>("DELETE", `${path}/messages`).finally(changed);
      return `Purged ${counted(count, "message")} from ${labelOf(channel)}`;
    });
  };
  return [
    origin && keepsMessages(channel) && button("Move back", moveBack, { kind: "primary", enabled }),
    !hasWildcard(channel.name) &&
      h("a", { class: "button", href: `#/${path.replace("channels", "send")}` }, "Send here"),
    keepsMessages(channel) && button("Purge", purge, { kind: "danger", enabled }),
    removeButton(channel),
  ];
}

export function channelPage(wanted: ChannelName): Page {
  const label = labelOf(wanted);
  const destination = destinationOf(wanted);
  const top = h("div", { class: "stack" }, heading(label, destination));
  const rates = new History(2);
  const depths = new History(2);
  const charts = [new Chart("Messages per second", rates, { In: "blue", Out: "green" })];
  if (wanted.pattern === "queues") charts.push(new Chart("Depth", depths, { Depth: "blue", Unsettled: "amber" }));
  if (wanted.pattern === "store") charts.push(new Chart("Depth", depths, { Depth: "blue" }));
  let channel: Channel | undefined;
  const browser = keepsMessages(wanted) ? new MessageBrowser(wanted) : undefined;
  const consumers = new List({
    path: "stomp/connections",
    title: "STOMP subscribers",
    columns: CONNECTION_COLUMNS,
    whenEmpty: [
      "No STOMP client subscribes to this name",
      "Wildcard subscribers and KubeMQ SDK programs are not listed here.",
    ],
    rowsOf: (answer: Data<"Connections">) => answer.connections,
    keyOf: (row) => row.id,
    adjust: (query) => ({ ...query, pattern: wanted.pattern, channel: wanted.name }),
  });
  return {
    title: label,
    content: [
      top,
      h("div", { class: "columns" }, ...charts.map((chart) => chart.element)),
      browser?.element,
      consumers.element,
    ],
    async refresh() {
      const before = channel;
      channel = (await get<Channel>(channelPath(wanted)).catch(nothingIfMissing)) ?? unused(wanted);
      const about = h(
        "span",
        { class: "inline" },
        kindBadge(channel),
        troubleOf(channel),
        h("code", {}, muted(destination)),
      );
      const actions = actionsOf(channel, () => browser?.reload());
      update(
        top,
        heading(label, about, ...actions),
        h("dl", { class: "tiles" }, ...tilesOf(channel)),
        declarationCard(channel),
      );
      browser?.follow(channel);
      rates.add([channel.send_rate, channel.deliver_rate]);
      depths.add([channel.depth, channel.depth === null ? null : channel.unsettled]);
      for (const chart of charts) chart.draw();
      await Promise.all([consumers.refresh(), !before && browser?.reload()]);
    },
    dispose() {
      for (const chart of charts) chart.dispose();
    },
  };
}
