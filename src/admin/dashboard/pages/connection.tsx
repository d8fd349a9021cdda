import { type Data, isRefusal } from "../api/client.ts";
import { channelPath, isPattern } from "../channels/names.ts";
import { Button } from "../parts/controls.tsx";
import { abridged, bytes, counted, dateTime } from "../parts/format.ts";
import { Card, Empty, Heading, type Pair, Pairs, Pending, Tile } from "../parts/layout.tsx";
import { List, useListing } from "../parts/list.tsx";
import type { Column } from "../parts/table.tsx";
import { Badge, Figure, Muted } from "../parts/text.tsx";
import { may } from "../state/server.ts";
import { askToClose, NotAcknowledging, nameOf, protocolOf, Reason } from "./connections.tsx";

type Detail = Data<"ConnectionDetail">;

const COLUMNS: Column<Data<"Subscription">>[] = [
  {
    title: "Destination",
    cell: ({ destination, pattern, channel: name }) => (
      <a class="name" href={isPattern(pattern) ? `#/${channelPath({ pattern, name })}` : undefined} title={destination}>
        {abridged(destination)}
      </a>
    ),
  },
  { title: "Id", cell: (row) => <span class="name">{abridged(row.id) || <Muted>none</Muted>}</span> },
  { title: "Ack mode", cell: (row) => row.ack },
  { title: "Unsettled", kind: "number", cell: (row) => <Figure of={row.unsettled} /> },
  { title: "Dropped", kind: "number", cell: (row) => <Figure of={row.dropped} alarming /> },
];

function Summary({ of }: { of: Detail["connection"] }) {
  const closed = "reason" in of ? of : undefined;
  const facts: Pair[] = [
    ["Session", of.id],
    ["User", of.username || <Muted>none</Muted>],
    ["Known to the broker as", of.client_id !== nameOf(of) && of.client_id],
    ["Address", of.remote_addr],
    ["Connected", dateTime(of.connected_at)],
    ["Closed", closed && dateTime(closed.closed_at)],
    ["Why", closed && (closed.detail || closed.reason)],
  ];
  return (
    <>
      <dl class="tiles">
        <Tile label="Messages in" note={bytes(of.bytes_in)}>
          <Figure of={of.messages_in} />
        </Tile>
        <Tile label="Messages out" note={bytes(of.bytes_out)}>
          <Figure of={of.messages_out} />
        </Tile>
        <Tile
          label="Unsettled"
          note={of.ack_timeouts > 0 ? counted(of.ack_timeouts, "ack timeout") : "awaiting ACK or NACK"}
        >
          <Figure of={of.unsettled} />
        </Tile>
        <Tile label="Waiting" note="for the client to read">
          <Figure of={of.waiting_bytes} format={bytes} />
        </Tile>
        <Tile label="Dropped" note="events it missed">
          <Figure of={of.dropped} alarming />
        </Tile>
      </dl>
      <Card title="Details">
        <div class="content">
          <Pairs of={facts} />
        </div>
      </Card>
    </>
  );
}

export function ConnectionPage({ id }: { id: string }) {
  const listing = useListing<Detail>({ path: `connections/${encodeURIComponent(id)}` });
  const { data, error } = listing;
  const of = data?.connection;
  const isOpen = of && !("reason" in of);
  const about = of && (
    <span class="inline">
      {"reason" in of ? <Reason of={of.reason} /> : <Badge tone="good">open</Badge>}
      <NotAcknowledging of={of} />
      {protocolOf(of)}
    </span>
  );
  const unknown = <Empty title="This connection is not known">It closed too long ago.</Empty>;
  return (
    <>
      <Heading title={of ? nameOf(of) : "Connection"} about={about ?? id}>
        {isOpen && may("operate", of.vhost) && (
          <Button kind="danger" onClick={() => askToClose(of)}>
            Close connection
          </Button>
        )}
      </Heading>
      {of ? <Summary of={of} /> : <div class="card">{isRefusal(error, 404) ? unknown : <Pending error={error} />}</div>}
      {isOpen && (
        <List
          of={listing}
          title="Subscriptions"
          columns={COLUMNS}
          rowsOf={({ subscriptions }) => subscriptions}
          keyOf={(row) => `${row.id} ${row.destination}`}
          whenEmpty={<Empty title="No subscriptions">This client is not receiving anything.</Empty>}
        />
      )}
    </>
  );
}
