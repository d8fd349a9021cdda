import type { Channel, Shape } from "../../admin/shapes/index.ts";
import { holdsDeadLetters } from "../../broker/queues/dead-letters.ts";
import { type Columns, duration, tenths } from "../format.ts";
import { readCommandLine } from "../options.ts";
import { labelOf } from "./channel.ts";
import { LIST_HELP, LIST_OPTIONS, printList } from "./listing.ts";

const HELP = `Usage: stompgate channels [text] [options]

Lists the channels, or those with this text in their names. A dash is a figure that the pattern does not have,
or that the back end cannot tell.

  --pattern <pattern>    Only queues, events, store, commands or queries
  --order <order>        name, or depth for the deepest first
${LIST_HELP}`;

type ListedChannel = Shape<typeof Channel>;

const COLUMNS: Columns<ListedChannel> = {
  CHANNEL: labelOf,
  DEPTH: (row) => row.depth,
  DELAYED: (row) => row.delayed,
  UNSETTLED: (row) => row.unsettled,
  OLDEST: ({ oldest_age_seconds: age }) => (age === null ? null : duration(age)),
  CONSUMERS: (row) => row.consumers,
  "IN/S": (row) => row.send_rate && tenths(row.send_rate),
  "OUT/S": (row) => row.deliver_rate && tenths(row.deliver_rate),
  NOTE: ({ pattern, name, paused, kind }) =>
    [paused && "paused", pattern === "queues" && holdsDeadLetters(name) && "dead letters", kind !== "ordinary" && kind]
      .filter(Boolean)
      .join(", "),
};

export async function channels(args: string[]): Promise<number> {
  const line = await readCommandLine(args, { pattern: { type: "string" }, ...LIST_OPTIONS }, HELP);
  if (!line) return 0;
  const { subject, values } = line;
  const query = { search: subject || undefined, pattern: values.pattern };
  return printList(values, { path: "/channels", query, field: "channels", columns: COLUMNS, keyOf: labelOf });
}
