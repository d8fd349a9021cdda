import { channelPath, type Data } from "../api.ts";
import { CHANNEL_COLUMNS, encodeLoose, PATTERN_LABELS, readDestination } from "../channel-facts.ts";
import { heading, type Page, select } from "../parts.ts";
import { List, MAX_SEARCH_LENGTH } from "../table.ts";

export function channelsPage(): Page {
  const list = new List({
    path: "channels",
    search: "Search by name or destination",
    choices: {
      pattern: select("Pattern", { "": "All patterns", ...PATTERN_LABELS }),
      order: select("Order", { depth: "Deepest first", name: "By name" }),
    },
    columns: CHANNEL_COLUMNS,
    whenEmpty: ["No channels yet", "A channel appears when a client first sends or subscribes to it."],
    rowsOf: (answer: Data<"Channels">) => answer.channels,
    keyOf: channelPath,
    adjust(query) {
      const { pattern, name } = readDestination(String(query.search));
      return { ...query, search: encodeLoose(name).slice(0, MAX_SEARCH_LENGTH), pattern: pattern ?? query.pattern };
    },
  });
  return {
    title: "Channels",
    content: [heading("Channels", "What is waiting, what is moving, and what is stuck."), list.element],
    refresh: () => list.refresh(),
  };
}
