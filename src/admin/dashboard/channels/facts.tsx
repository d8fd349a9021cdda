// How a channel is shown, in a row and on its page.
import { withQuery } from "../api/client.ts";
import { abridged, capitalised, duration, number } from "../parts/format.ts";
import type { Column } from "../parts/table.tsx";
import { Badge, Figure, Muted, NONE, Rate } from "../parts/text.tsx";
import {
  type Channel,
  type ChannelName,
  channelPath,
  isNamedForDeadLetters,
  keepsMessages,
  labelOf,
  PATTERN_LABELS,
} from "./names.ts";

const BEHIND_SECONDS = 60;

export function ChannelLink({ search, ...channel }: ChannelName & { readonly search?: string }) {
  return (
    <a class="name" href={withQuery(`#/${channelPath(channel)}`, { search })} title={labelOf(channel)}>
      {abridged(labelOf(channel))}
    </a>
  );
}

/** Why a queue's messages are not moving, if they are not. */
function Trouble({ of }: { of: Channel }) {
  if (of.paused) return <Badge tone="warn">Paused</Badge>;
  if (of.pattern !== "queues" || !of.depth) return null;
  if (isNamedForDeadLetters(of)) return <Badge tone="bad">Dead letters</Badge>;
  if (of.consumers === 0 && of.unsettled === 0 && !of.deliver_rate) return <Badge tone="warn">No consumers</Badge>;
  if ((of.oldest_age_seconds ?? 0) < BEHIND_SECONDS) return null;
  return <Badge tone="warn">{of.deliver_rate ? "Falling behind" : "Not moving"}</Badge>;
}

export function Badges({ of }: { of: Channel }) {
  return (
    <>
      {of.kind !== "ordinary" && <Badge>{capitalised(of.kind)}</Badge>}
      <Trouble of={of} />
      {Boolean(of.delayed) && <Badge>{number(of.delayed ?? 0)} delayed</Badge>}
      {of.refused > 0 && <Badge tone="bad">{number(of.refused)} refused</Badge>}
    </>
  );
}

export function Oldest({ of }: { of: Channel }) {
  return of.depth === 0 || !keepsMessages(of) ? NONE : <Figure of={of.oldest_age_seconds} format={duration} />;
}

export const CHANNEL_COLUMNS: Column<Channel>[] = [
  {
    title: "Channel",
    cell: (row) => (
      <span class="inline">
        <ChannelLink {...row} />
        <Badges of={row} />
      </span>
    ),
  },
  { title: "Pattern", cell: (row) => <Muted>{PATTERN_LABELS[row.pattern]}</Muted> },
  { title: "Depth", kind: "number", cell: (row) => (keepsMessages(row) ? <Figure of={row.depth} /> : NONE) },
  { title: "Oldest", kind: "number", cell: (row) => <Oldest of={row} /> },
  { title: "Consumers", kind: "number", cell: (row) => <Figure of={row.consumers} /> },
  {
    title: "Unsettled",
    kind: "number",
    cell: (row) => (row.pattern === "queues" ? <Figure of={row.unsettled} /> : NONE),
  },
  { title: "In/s", kind: "number", cell: (row) => <Rate of={row.send_rate} /> },
  { title: "Out/s", kind: "number", cell: (row) => <Rate of={row.deliver_rate} /> },
];
