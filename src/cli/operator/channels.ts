import type { Command } from "commander";
import type { Channel, Shape } from "../../admin/shapes/index.ts";
import { holdsDeadLetters } from "../../broker/queues/dead-letters.ts";
import { channelShownAs } from "../../broker/shown-name.ts";
import { type Columns, duration, tenths } from "../format.ts";
import { labelOf } from "./channel.ts";
import { addListFlags, type ListFlags, printList } from "./listing.ts";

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
  NOTE: ({ pattern, name, paused, kind, refused }) =>
    [
      paused && "paused",
      pattern === "queues" && holdsDeadLetters(channelShownAs(name)) && "dead letters",
      kind !== "ordinary" && kind,
      refused > 0 && `${refused} refused`,
    ]
      .filter(Boolean)
      .join(", "),
};

export function defineChannels(command: Command): void {
  command
    .description(
      "Lists the channels, or those with this text in their names. A dash is a figure that the pattern does not " +
        "have, or that the back end cannot tell.",
    )
    .option("--pattern <pattern>", "Only queues, events, store, commands or queries")
    .option("--vhost <name>", "Only those of this virtual host")
    .option("--order <order>", "name, or depth for the deepest first")
    .action(channels);
  addListFlags(command);
}

function channels(text: string | undefined, flags: ListFlags & { pattern?: string; vhost?: string }): Promise<void> {
  const query = { search: text || undefined, pattern: flags.pattern, vhost: flags.vhost };
  return printList(flags, { path: "/channels", query, field: "channels", columns: COLUMNS, keyOf: labelOf });
}
