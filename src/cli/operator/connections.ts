import { type Command, Option } from "commander";
import type { ClosedConnection, Connection, Shape } from "../../admin/shapes/index.ts";
import { PATTERNS } from "../../broker/message.ts";
import { bytes, type Columns, moment } from "../format.ts";
import { channelOf } from "./channel.ts";
import { addListFlags, type ListFlags, printList } from "./listing.ts";

const WHO: Columns<Shape<typeof Connection>> = {
  ID: (row) => row.id,
  CLIENT: (row) => row.given_id || row.client_id,
  LOGIN: ({ username, vhost }) => (vhost === "/" ? username : `${username} in ${vhost}`.trim()),
  PROTOCOL: (row) => row.protocol,
  ADDRESS: (row) => row.remote_addr,
  IN: (row) => row.messages_in,
  OUT: (row) => row.messages_out,
};
const OPEN: Columns<Shape<typeof Connection>> = {
  ...WHO,
  SUBS: (row) => row.subscriptions,
  UNSETTLED: (row) => row.unsettled,
  WAITING: (row) => bytes(row.waiting_bytes),
  SINCE: (row) => moment(row.connected_at),
  NOTE: (row) =>
    [row.not_acknowledging && "not acknowledging", row.dropped > 0 && `${row.dropped} dropped`]
      .filter(Boolean)
      .join(", "),
};
const CLOSED: Columns<Shape<typeof ClosedConnection>> = {
  ...WHO,
  CLOSED: (row) => moment(row.closed_at),
  REASON: ({ reason, detail }) => (detail ? `${reason}: ${detail}` : reason),
};

export function defineConnections(command: Command): void {
  const closed = new Option("--closed", "List those that have closed, newest first, with the reasons");
  command
    .description(
      "Lists the STOMP and gRPC connections, or those with this text in their id, client, login, virtual host or address.",
    )
    .addOption(closed.conflicts(["channel", "order"]))
    .option("--channel <channel>", "Only the subscribers to this channel")
    .option(
      "--order <figure>",
      "Largest first: unsettled, waiting_bytes, dropped, messages_in, messages_out or subscriptions",
    )
    .action(connections);
  addListFlags(command);
}

function connections(text: string | undefined, flags: ListFlags & { closed?: true; channel?: string }): Promise<void> {
  const channel = flags.channel === undefined ? undefined : channelOf(flags.channel, ["queues", ...PATTERNS]);
  const listing = {
    query: { search: text || undefined, pattern: channel?.pattern, channel: channel?.name },
    field: "connections",
    keyOf: ({ id }: { id: string }) => id,
  };
  return flags.closed
    ? printList(flags, { ...listing, path: "/closed-connections", columns: CLOSED })
    : printList(flags, { ...listing, path: "/connections", columns: OPEN });
}
