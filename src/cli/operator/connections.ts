import type { ClosedConnection, Connection, Shape } from "../../admin/shapes/index.ts";
import { PATTERNS } from "../../broker/message.ts";
import { bytes, type Columns, moment } from "../format.ts";
import { readCommandLine } from "../options.ts";
import { channelOf } from "./channel.ts";
import { LIST_HELP, LIST_OPTIONS, printList } from "./listing.ts";

const HELP = `Usage: stompgate connections [text] [options]

Lists the STOMP and gRPC connections, or those with this text in their id, client, login or address.

  --closed               List those that have closed, newest first, with the reasons
  --channel <channel>    Only the subscribers to this channel
  --order <figure>       Largest first: unsettled, waiting_bytes, dropped, messages_in, messages_out or subscriptions
${LIST_HELP}`;

const OPTIONS = { closed: { type: "boolean" }, channel: { type: "string" }, ...LIST_OPTIONS } as const;

const WHO: Columns<Shape<typeof Connection>> = {
  ID: (row) => row.id,
  CLIENT: (row) => row.given_id || row.client_id,
  LOGIN: (row) => row.username,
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

export async function connections(args: string[]): Promise<number> {
  const line = await readCommandLine(args, OPTIONS, HELP);
  if (!line) return 0;
  const { subject, values } = line;
  if (values.closed && (values.channel ?? values.order) !== undefined)
    throw new Error("--closed cannot go with --channel or --order");
  const channel = values.channel === undefined ? undefined : channelOf(values.channel, ["queues", ...PATTERNS]);
  const listing = {
    query: { search: subject || undefined, pattern: channel?.pattern, channel: channel?.name },
    field: "connections",
    keyOf: ({ id }: { id: string }) => id,
  };
  return values.closed
    ? printList(values, { ...listing, path: "/closed-connections", columns: CLOSED })
    : printList(values, { ...listing, path: "/connections", columns: OPEN });
}
