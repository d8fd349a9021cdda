import { confirmThen } from "../actions.ts";
import { act, type Data } from "../api.ts";
import { h } from "../dom.ts";
import { bytes } from "../format.ts";
import { alarming, badge, button, connectionLink, figure, heading, muted, type Page, select, since } from "../parts.ts";
import { type Column, List } from "../table.ts";

type Connection = Data<"Connection">;

export function askToClose({ id, client_id, remote_addr }: Connection): void {
  const question = {
    title: `Close ${client_id}?`,
    consequence: `The client at ${remote_addr} is told "closed by operator", and its unsettled deliveries go back to their queues. It may reconnect.`,
    verb: "Close connection",
  };
  confirmThen(question, async () => {
    await act("DELETE", `stomp/connections/${encodeURIComponent(id)}`);
    return `Closed ${client_id}`;
  });
}

export function reasonBadge(reason: string): HTMLElement {
  return badge(reason, reason === "disconnected" ? "plain" : reason === "connection lost" ? "warn" : "bad");
}

export function protocolOf({ protocol_version, transport }: Connection): string {
  return `${protocol_version ? `STOMP ${protocol_version}` : "Before CONNECT"} · ${transport}`;
}

const CLIENT: Column<Connection> = {
  title: "Client",
  cell: ({ id, client_id, username, remote_addr }) => {
    const from = username && username !== client_id ? `${username} at ${remote_addr}` : remote_addr;
    return h("div", {}, connectionLink(id, client_id), h("small", { class: "name" }, from));
  },
};

export const CONNECTION_COLUMNS: Column<Connection>[] = [
  CLIENT,
  { title: "Connected", cell: (row) => h("div", {}, since(row.connected_at), h("small", {}, protocolOf(row))) },
  { title: "Subscriptions", kind: "number", cell: (row) => figure(row.subscriptions) },
  { title: "In", kind: "number", cell: (row) => figure(row.messages_in) },
  { title: "Out", kind: "number", cell: (row) => figure(row.messages_out) },
  { title: "Unsettled", kind: "number", cell: (row) => figure(row.unsettled) },
  { title: "Waiting", kind: "number", cell: (row) => figure(row.waiting_bytes, bytes) },
  { title: "Dropped", kind: "number", cell: (row) => alarming(row.dropped) },
  {
    title: "Action",
    kind: "action",
    cell: (row) => button("Close", () => askToClose(row), { kind: "danger", name: `Close ${row.client_id}` }),
  },
];

function page(current: string, about: string, list: { element: HTMLElement; refresh(): Promise<unknown> }): Page {
  const tabs = Object.entries({ Open: "#/connections", "Recently closed": "#/closed" }).map(([label, href]) =>
    h("a", { href, "aria-current": label === current && "page" }, label),
  );
  return {
    title: "Connections",
    content: [heading("Connections", about, h("nav", { class: "tabs", "aria-label": "State" }, ...tabs)), list.element],
    refresh: () => list.refresh(),
  };
}

export function connectionsPage(): Page {
  const order = select("Order", {
    connected_at: "Oldest first",
    messages_in: "Most sent",
    messages_out: "Most received",
    unsettled: "Most unsettled",
    waiting_bytes: "Most waiting",
    dropped: "Most dropped",
    subscriptions: "Most subscriptions",
  });
  const list = new List({
    path: "stomp/connections",
    search: "Search by client, user or address",
    choices: { order },
    columns: CONNECTION_COLUMNS,
    whenEmpty: ["Nobody is connected", "Try one from a terminal: stompgate subscribe /topic/hello"],
    rowsOf: (answer: Data<"Connections">) => answer.connections,
    keyOf: (row) => row.id,
  });
  return page("Open", "Who is connected, and how well each keeps up.", list);
}

export function closedPage(): Page {
  const list = new List<Data<"ClosedConnections">, Data<"ClosedConnection">>({
    path: "stomp/closed-connections",
    search: "Search by client, user, address or reason",
    columns: [
      CLIENT,
      { title: "Closed", cell: (row) => since(row.closed_at) },
      { title: "Reason", cell: (row) => reasonBadge(row.reason) },
      { title: "Detail", kind: "prose", cell: (row) => row.detail || muted("–") },
    ],
    whenEmpty: ["No connection has closed", "When one does, this page says why."],
    rowsOf: (answer) => answer.connections,
    keyOf: (row) => row.id,
  });
  return page("Recently closed", "Who left, and why.", list);
}
