// Messages as a person reads them.
import { Buffer } from "node:buffer";
import type { Content, KeptMessage, Match, Shape } from "../../../admin/shapes/index.ts";
import { excerptOf } from "../../../broker/management/search.ts";
import { bytes, type Columns, facts, moment, table } from "../../format.ts";
import { printable } from "../../terminal.ts";
import { labelOf } from "../channel.ts";

export type ShownMessage = Shape<typeof KeptMessage> & Partial<Shape<typeof Match>>;

const PREVIEW_CHARACTERS = 60;
/** Enough for a preview of the widest characters. */
export const PREVIEW_BYTES = 4 * PREVIEW_CHARACTERS;

const columnsFor = (search?: string): Columns<ShownMessage> => ({
  CHANNEL: ({ pattern, channel }) => pattern && channel && labelOf({ pattern, name: channel }),
  SEQUENCE: (row) => row.sequence,
  TIME: (row) => moment(row.timestamp),
  STATE: stateOf,
  PRIORITY: (row) => row.priority,
  GROUP: (row) => row.group,
  DELIVERIES: (row) => row.deliveries,
  ORIGIN: originOf,
  CAUSE: (row) => row.dead_letter?.cause,
  ATTEMPTS: (row) => row.dead_letter?.attempts,
  REASON: (row) => shortened(row.dead_letter?.reason ?? row.reason ?? ""),
  SIZE: (row) => bytes(row.size),
  HEADER: (row) => search && headerWith(row, search),
  BODY: previewOf,
});

/** Without the columns in which no row has anything. */
export function messageTable(messages: readonly ShownMessage[], search?: string): string {
  const used = Object.entries(columnsFor(search)).filter(([, cellOf]) =>
    messages.some((row) => (cellOf(row) ?? "") !== ""),
  );
  return table(messages, Object.fromEntries(used));
}

export function describeMessage(message: ShownMessage): string {
  const { dead_letter: death } = message;
  const about = facts({
    Sequence: message.sequence,
    Time: message.timestamp,
    Sender: message.client_id || null,
    State: stateOf(message),
    Priority: message.priority,
    Group: message.group,
    Deliveries: message.deliveries,
    Expires: message.expires_at,
    Topic: message.topic && labelOf({ pattern: "events", name: message.topic }),
    Origin: originOf(message),
    Cause: death?.cause,
    Reason: death?.reason ?? message.reason,
    Attempts: death?.attempts,
    Died: death?.at,
    Metadata: message.metadata || null,
    Size: `${message.size} bytes${message.encoding === "base64" ? ", shown in base64" : ""}`,
  });
  const headers = Object.entries(message.tags).map(([name, value]) => `${printable(`${name}:${value}`)}\n`);
  return [about, headers.join(""), `${printable(message.body, "\n\t")}\n`].filter(Boolean).join("\n");
}

/** On one line, as much of the body as the server gave. */
export function bodyOf({ body, encoding, size, truncated }: Shape<typeof Content>): string {
  if (encoding === "base64") return `(binary, ${bytes(size)})`;
  return printable(body) + (truncated ? `... (${bytes(size)} in all)` : "");
}

/** The start of the body, or the place that a search found. */
function previewOf({ body, encoding, truncated, excerpt }: ShownMessage): string {
  if (encoding === "base64") return "(binary)";
  return shortened((excerpt?.replace(/^…/, "...") ?? body).replace(/\s+/g, " "), truncated && !excerpt);
}

function headerWith({ tags }: ShownMessage, search: string): string | undefined {
  for (const [name, value] of Object.entries(tags)) {
    const place = excerptOf(Buffer.from(value), search);
    if (place) return `${name}:${shortened(place.replace(/^…/, "..."))}`;
  }
  return undefined;
}

function stateOf({ state, held_by: holder, deliver_at: due }: ShownMessage): string | null {
  if (holder) return `${state} by ${holder.client_id || holder.connection_id}`;
  return due ? `${state} ${state === "retry" ? "at" : "until"} ${moment(due)}` : state;
}

function originOf({ dead_letter: death }: ShownMessage): string | null {
  return death && labelOf({ pattern: "queues", name: death.origin });
}

function shortened(text: string, isCut = false): string {
  const characters = [...text];
  return isCut || characters.length > PREVIEW_CHARACTERS
    ? `${characters.slice(0, PREVIEW_CHARACTERS).join("")}...`
    : text;
}
