import { channelPath, type Data, nothingIfMissing } from "../api.ts";
import { isPattern } from "../channel-facts.ts";
import { type Child, h, update } from "../dom.ts";
import { bytes, dateTime } from "../format.ts";
import { alarming, badge, button, card, empty, figure, heading, muted, type Page, pairs, tile } from "../parts.ts";
import { List } from "../table.ts";
import { askToClose, protocolOf, reasonBadge } from "./connections.ts";

type Detail = Data<"ConnectionDetail">;

function destinationLink({ destination, pattern, channel: name }: Data<"Subscription">): HTMLElement {
  const href = isPattern(pattern) && `#/${channelPath({ pattern, name })}`;
  return h(href ? "a" : "span", { class: "name", href, title: destination }, destination);
}

function summaryOf(connection: Detail["connection"]): Child[] {
  const closed = "reason" in connection ? connection : undefined;
  const state = closed ? reasonBadge(closed.reason) : badge("open", "good");
  const facts: [string, Child][] = [
    ["Session", connection.id],
    ["User", connection.username || muted("none")],
    ["Address", connection.remote_addr],
    ["Connected", dateTime(connection.connected_at)],
  ];
  if (closed) facts.push(["Closed", dateTime(closed.closed_at)], ["Why", closed.detail || closed.reason]);
  return [
    heading(
      connection.client_id,
      h("span", { class: "inline" }, state, protocolOf(connection)),
      !closed && button("Close connection", () => askToClose(connection), { kind: "danger" }),
    ),
    h(
      "dl",
      { class: "tiles" },
      tile("Messages in", figure(connection.messages_in), bytes(connection.bytes_in)),
      tile("Messages out", figure(connection.messages_out), bytes(connection.bytes_out)),
      tile("Unsettled", figure(connection.unsettled), "awaiting ACK or NACK"),
      tile("Waiting", figure(connection.waiting_bytes, bytes), "for the client to read"),
      tile("Dropped", alarming(connection.dropped), "events it missed"),
    ),
    card("Details", h("div", { class: "content" }, pairs(facts))),
  ];
}

export function connectionPage(id: string): Page {
  const summary = h("div", { class: "stack" }, heading("Connection", id));
  const subscriptions = new List<Detail, Data<"Subscription">>({
    path: `stomp/connections/${encodeURIComponent(id)}`,
    title: "Subscriptions",
    columns: [
      { title: "Destination", cell: (row) => destinationLink(row) },
      { title: "Id", cell: (row) => h("span", { class: "name" }, row.id || muted("none")) },
      { title: "Ack mode", cell: (row) => row.ack },
      { title: "Unsettled", kind: "number", cell: (row) => figure(row.unsettled) },
      { title: "Dropped", kind: "number", cell: (row) => alarming(row.dropped) },
    ],
    whenEmpty: ["No subscriptions", "This client is not receiving anything."],
    rowsOf: (answer) => answer.subscriptions,
    keyOf: (row) => `${row.id} ${row.destination}`,
  });
  return {
    title: "Connection",
    content: [summary, subscriptions.element],
    async refresh() {
      const detail = await subscriptions.refresh().catch(nothingIfMissing);
      subscriptions.element.hidden = !detail || "reason" in detail.connection;
      const gone = h(
        "div",
        { class: "card" },
        empty("This connection is not known", "It closed too long ago, or is a gRPC client's."),
      );
      update(summary, ...(detail ? summaryOf(detail.connection) : [heading("Connection", id), gone]));
    },
  };
}
