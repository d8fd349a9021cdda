// What clients have asked a channel to be, and the settings that apply to it.
import type { Data } from "../api/client.ts";
import { duration } from "../parts/format.ts";
import { Card, type Pair, Pairs } from "../parts/layout.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { Muted, Since } from "../parts/text.tsx";
import { useAnswer } from "../state/answer.ts";
import { type Channel, type ChannelName, channelPath, labelOf } from "./names.ts";

const SETTINGS_REFRESH_MS = 5000;

const LIFETIMES = {
  kept: "Until it is removed",
  connection: "Until its connection closes",
  consumers: "Until its last consumer leaves",
} as const;

export function isDeclared({ pattern, kind, settings, max_unused_ms }: Channel): boolean {
  return pattern === "queues" && (kind !== "ordinary" || max_unused_ms !== null || Object.keys(settings).length > 0);
}

function Binding({ topic, selector }: Channel["bindings"][number]) {
  return (
    <div>
      <code>{labelOf({ name: topic })}</code>
      {selector !== null && <Muted> where </Muted>}
      {selector !== null && <code>{selector}</code>}
    </div>
  );
}

export function Declaration({ bindings, lifetime, owner, unused_since, max_unused_ms }: Channel) {
  const facts: Pair[] = [
    ["Collects from", bindings.length > 0 && bindings.map((each) => <Binding key={each.topic} {...each} />)],
    ["Lasts", lifetime && LIFETIMES[lifetime]],
    ["Owner", owner],
    ["Unused for", unused_since && <Since time={unused_since} suffix="" />],
    ["Removed if unused for", max_unused_ms !== null && duration(max_unused_ms / 1000)],
  ];
  return (
    <Card title="Details">
      <div class="content">
        <Pairs of={facts} />
      </div>
    </Card>
  );
}

function Source({ source, detail }: Data<"ChannelSetting">) {
  if (source === "default") return <Muted>{detail ? `Default of ${detail}` : "Default"}</Muted>;
  return <strong>{source === "declaration" ? "A client's declaration" : detail}</strong>;
}

function Value({ name, value }: Data<"ChannelSetting">) {
  if (value === null) return <Muted>none</Muted>;
  return <code>{name.endsWith("Channel") ? labelOf({ name: String(value) }) : String(value)}</code>;
}

const COLUMNS: Column<Data<"ChannelSetting">>[] = [
  { title: "Setting", cell: (row) => <code>{row.name}</code> },
  { title: "Value", cell: (row) => <Value {...row} /> },
  { title: "Given by", kind: "prose", cell: (row) => <Source {...row} /> },
];

export function Settings(channel: ChannelName) {
  const { data, error } = useAnswer<Data<"ChannelSettings">>(
    `${channelPath(channel)}/settings`,
    {},
    { everyMs: SETTINGS_REFRESH_MS },
  );
  if (data?.settings.length === 0) return null;
  return (
    <Card title="Settings">
      <Table columns={COLUMNS} rows={data?.settings} error={error} keyOf={(row) => row.name} />
    </Card>
  );
}
