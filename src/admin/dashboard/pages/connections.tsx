import { act } from "../api/actions.ts";
import type { Data } from "../api/client.ts";
import { Button } from "../parts/controls.tsx";
import { ask } from "../parts/dialog.tsx";
import { bytes } from "../parts/format.ts";
import { Empty, Heading } from "../parts/layout.tsx";
import { List, useListing } from "../parts/list.tsx";
import type { Column } from "../parts/table.tsx";
import { Badge, ConnectionLink, Figure, NONE, Since } from "../parts/text.tsx";
import { may } from "../state/server.ts";

type ListedConnection = Data<"Connection">;

const TABS = { Open: "#/connections", "Recently closed": "#/closed" };
const ORDERS = {
  connected_at: "Oldest first",
  messages_in: "Most sent",
  messages_out: "Most received",
  unsettled: "Most unsettled",
  waiting_bytes: "Most waiting",
  dropped: "Most dropped",
  subscriptions: "Most subscriptions",
};

/** Many workers may share a login, so what a client calls itself comes first. */
export function nameOf({ given_id, client_id }: Pick<ListedConnection, "given_id" | "client_id">): string {
  return given_id || client_id;
}

export function askToClose(connection: ListedConnection): void {
  const name = nameOf(connection);
  ask({
    title: `Close ${name}?`,
    consequence: `The client at ${connection.remote_addr} is told "closed by operator", and its unsettled deliveries go back to their queues. It may reconnect.`,
    verb: "Close connection",
    action: (signal) =>
      act("DELETE", `connections/${encodeURIComponent(connection.id)}`, signal).then(() => `Closed ${name}`),
  });
}

export function Reason({ of }: { of: string }) {
  return <Badge tone={of === "disconnected" ? "plain" : of === "connection lost" ? "warn" : "bad"}>{of}</Badge>;
}

export function NotAcknowledging({ of }: { of: ListedConnection }) {
  return of.not_acknowledging ? <Badge tone="bad">Not acknowledging</Badge> : null;
}

export function protocolOf({ protocol, protocol_version, transport }: ListedConnection): string {
  const name = protocol === "grpc" ? "gRPC" : protocol_version ? `STOMP ${protocol_version}` : "Before CONNECT";
  return `${name} · ${transport}`;
}

const CLIENT: Column<ListedConnection> = {
  title: "Client",
  cell: (row) => (
    <>
      <span class="inline">
        <ConnectionLink id={row.id} name={nameOf(row)} />
        <NotAcknowledging of={row} />
      </span>
      <small class="name">
        {row.username && row.username !== nameOf(row) && `${row.username} at `}
        {row.remote_addr}
        {row.vhost !== "/" && ` in ${row.vhost}`}
      </small>
    </>
  ),
};

export const CONNECTION_COLUMNS: Column<ListedConnection>[] = [
  CLIENT,
  {
    title: "Connected",
    cell: (row) => (
      <>
        <Since time={row.connected_at} />
        <small>{protocolOf(row)}</small>
      </>
    ),
  },
  { title: "Subscriptions", kind: "number", cell: (row) => <Figure of={row.subscriptions} /> },
  { title: "In", kind: "number", cell: (row) => <Figure of={row.messages_in} /> },
  { title: "Out", kind: "number", cell: (row) => <Figure of={row.messages_out} /> },
  { title: "Unsettled", kind: "number", cell: (row) => <Figure of={row.unsettled} /> },
  { title: "Waiting", kind: "number", cell: (row) => <Figure of={row.waiting_bytes} format={bytes} /> },
  { title: "Dropped", kind: "number", cell: (row) => <Figure of={row.dropped} alarming /> },
  {
    title: "Action",
    kind: "action",
    cell: (row) =>
      may("operate", row.vhost) && (
        <Button kind="danger" name={`Close ${nameOf(row)}`} onClick={() => askToClose(row)}>
          Close
        </Button>
      ),
  },
];

const CLOSED_COLUMNS: Column<Data<"ClosedConnection">>[] = [
  CLIENT,
  { title: "Closed", cell: (row) => <Since time={row.closed_at} /> },
  { title: "Reason", cell: (row) => <Reason of={row.reason} /> },
  { title: "Detail", kind: "prose", cell: (row) => row.detail || NONE },
];

function Top({ tab, about }: { tab: keyof typeof TABS; about: string }) {
  return (
    <Heading title="Connections" about={about}>
      <nav class="tabs" aria-label="State">
        {Object.entries(TABS).map(([label, href]) => (
          <a key={href} href={href} aria-current={label === tab ? "page" : undefined}>
            {label}
          </a>
        ))}
      </nav>
    </Heading>
  );
}

export function ConnectionsPage() {
  const listing = useListing<Data<"Connections">>({
    path: "connections",
    search: "Search by client, user or address",
    choices: { order: { label: "Order", of: ORDERS } },
  });
  return (
    <>
      <Top tab="Open" about="Who is connected, over STOMP or gRPC, and how well each keeps up." />
      <List
        of={listing}
        columns={CONNECTION_COLUMNS}
        rowsOf={(data) => data.connections}
        keyOf={(row) => row.id}
        whenEmpty={<Empty title="Nobody is connected">Try one from a terminal: stompgate subscribe /topic/hello</Empty>}
      />
    </>
  );
}

export function ClosedPage() {
  const listing = useListing<Data<"ClosedConnections">>({
    path: "closed-connections",
    search: "Search by client, user, address or reason",
  });
  return (
    <>
      <Top tab="Recently closed" about="Who left, and why." />
      <List
        of={listing}
        columns={CLOSED_COLUMNS}
        rowsOf={(data) => data.connections}
        keyOf={(row) => row.id}
        whenEmpty={<Empty title="No connection has closed">When one does, this page says why.</Empty>}
      />
    </>
  );
}
