import { reasonOf } from "../actions.ts";
import { type Data, get } from "../api.ts";
import { CHANNEL_COLUMNS } from "../channel-facts.ts";
import { Chart } from "../chart.ts";
import { type Child, h, update } from "../dom.ts";
import { bytes, counted, duration, number } from "../format.ts";
import { alarming, card, empty, figure, heading, muted, type Page, tile } from "../parts.ts";
import { server } from "../state.ts";
import { table } from "../table.ts";

const DEEPEST_QUEUES = 8;

function perSecond(series: number): Child {
  const rate = server.rates.latest(series);
  return rate === undefined ? muted("–") : figure(rate);
}

function tilesOf(now: Data<"Overview">): HTMLElement[] {
  const dropped = alarming(now.dropped_events, (count) => `${number(count)} dropped`);
  return [
    tile(
      "Connections",
      figure(now.connections),
      now.max_connections ? `of ${number(now.max_connections)}` : "no limit",
    ),
    tile("In per second", perSecond(0), `${number(now.sent)} in all`),
    tile("Out per second", perSecond(1), now.dropped_events > 0 ? dropped : `${number(now.delivered)} in all`),
    tile("Queued", figure(now.queued), `${number(now.redeliveries)} redelivered`),
    tile("Dead letters", alarming(now.dead_letters), "in dlq queues"),
    tile("Buffered", figure(now.buffered_bytes, bytes), `of ${bytes(now.max_buffered_bytes)}`),
  ];
}

async function deepestQueues(): Promise<HTMLElement> {
  const { channels } = await get<Data<"Channels">>("channels", {
    pattern: "queues",
    order: "depth",
    limit: DEEPEST_QUEUES,
  });
  if (channels.length === 0)
    return empty("No queues yet", "A queue appears when a client sends or subscribes to /queue/<name>.");
  return table(
    CHANNEL_COLUMNS.filter(({ title }) => title !== "Pattern"),
    channels,
    ({ name }) => name,
  );
}

export function overviewPage(): Page {
  const about = h("span");
  const alert = h("div");
  const tiles = h("dl", { class: "tiles" });
  const queues = h("div");
  const charts = [
    new Chart("Messages per second", server.rates, { In: "blue", Out: "green", Acked: "amber" }),
    new Chart("Queue depth", server.depths, { Queued: "blue", "Dead letters": "red" }),
  ];
  return {
    title: "Overview",
    content: [
      heading("Overview", about),
      alert,
      tiles,
      h("div", { class: "columns" }, ...charts.map((chart) => chart.element)),
      card("Deepest queues", queues),
    ],
    async refresh() {
      const now = server.overview;
      if (!now) return;
      const backend = now.backend === "embedded" ? "Embedded broker" : "Gateway to KubeMQ";
      update(about, `${backend} · ${now.runtime} · up ${duration(server.secondsSince(now.started_at))}`);
      const warnings = `${counted(now.recent_warnings, "warning")} in the last five minutes. `;
      const link = h("a", { href: "#/warnings" }, "See who, and the cure");
      update(alert, now.recent_warnings > 0 && h("p", { class: "banner warn" }, warnings, link));
      update(tiles, ...tilesOf(now));
      for (const chart of charts) chart.draw();
      update(queues, await deepestQueues().catch((error) => empty("The queues are unavailable", reasonOf(error))));
    },
    dispose() {
      for (const chart of charts) chart.dispose();
    },
  };
}
