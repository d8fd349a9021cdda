import { z } from "@hono/zod-openapi";
import { PATTERNS } from "../../broker/message.ts";
import type { ClosedConnection, ConnectionStatus } from "../../session/status.ts";
import {
  type App,
  answers,
  auditOperator,
  isoTime,
  matching,
  pageOf,
  paging,
  refuse,
  search,
  success,
} from "../envelope.ts";
import type { AdminOptions } from "../options.ts";
import * as shapes from "../shapes/index.ts";

/** The figures that a list can be ordered by, largest first. */
const FIGURES = {
  subscriptions: "subscriptions",
  messages_in: "messagesIn",
  messages_out: "messagesOut",
  waiting_bytes: "waitingBytes",
  unsettled: "unsettled",
  dropped: "dropped",
} as const;

const order = z.enum(["connected_at", ...(Object.keys(FIGURES) as (keyof typeof FIGURES)[])]).default("connected_at");
const channel = z.string().optional().describe("Only subscribers to this dotted name");
const pattern = z.enum(PATTERNS).default("queues").describe("The pattern of `channel`");
const params = z.object({ id: z.string() });

function describe(status: ConnectionStatus): shapes.Shape<typeof shapes.Connection> {
  return {
    id: status.id,
    client_id: status.clientId,
    username: status.username,
    protocol_version: status.version,
    transport: status.transport,
    remote_addr: status.remoteAddress,
    connected_at: isoTime(status.connectedAt),
    subscriptions: status.subscriptions,
    messages_in: status.messagesIn,
    messages_out: status.messagesOut,
    bytes_in: status.bytesIn,
    bytes_out: status.bytesOut,
    waiting_bytes: status.waitingBytes,
    unsettled: status.unsettled,
    dropped: status.dropped,
  };
}

function describeClosed(closed: ClosedConnection): shapes.Shape<typeof shapes.ClosedConnection> {
  return { ...describe(closed), closed_at: isoTime(closed.closedAt), reason: closed.reason, detail: closed.detail };
}

function namesOf({ id, clientId, username, remoteAddress }: ConnectionStatus): string[] {
  return [id, clientId, username, remoteAddress];
}

export function addConnections(app: App, options: AdminOptions): void {
  const { connections } = options;

  app.openapi(
    {
      method: "get",
      path: "/api/stomp/connections",
      summary: "Open connections, oldest first",
      request: { query: z.object({ search, channel, pattern, order, ...paging }) },
      responses: answers(shapes.Connections),
    },
    (context) => {
      const query = context.req.valid("query");
      const all = [...connections.open.values()]
        .filter((open) => !query.channel || open.subscribesTo(query.pattern, query.channel))
        .map((open) => open.status());
      const rows = matching(all, query.search, namesOf);
      if (query.order !== "connected_at") {
        const figure = FIGURES[query.order];
        rows.sort((a, b) => b[figure] - a[figure]);
      }
      return context.json(success({ connections: pageOf(rows, query).map(describe), total: rows.length }), 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/api/stomp/closed-connections",
      summary: "Recently closed connections with their reasons, newest first",
      request: { query: z.object({ search, ...paging }) },
      responses: answers(shapes.ClosedConnections),
    },
    (context) => {
      const query = context.req.valid("query");
      const rows = matching(connections.closed.toReversed(), query.search, (row) => [...namesOf(row), row.reason]);
      return context.json(success({ connections: pageOf(rows, query).map(describeClosed), total: rows.length }), 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/api/stomp/connections/{id}",
      summary: "One connection, open or recently closed, and a page of its subscriptions",
      request: { params, query: z.object(paging) },
      responses: answers(shapes.ConnectionDetail),
    },
    (context) => {
      const { id } = context.req.valid("param");
      const open = connections.open.get(id);
      const closed = connections.closed.find((each) => each.id === id);
      const connection = closed ? describeClosed(closed) : open && describe(open.status());
      if (!connection) refuse(404, `No open or recently closed connection has the id ${id}`);
      const all = open?.subscriptions() ?? [];
      const subscriptions = pageOf(all, context.req.valid("query"));
      return context.json(success({ connection, subscriptions, total: all.length }), 200);
    },
  );

  app.openapi(
    {
      method: "delete",
      path: "/api/stomp/connections/{id}",
      summary: "Close a connection; its unsettled deliveries go back to their queues",
      request: { params },
      responses: answers(z.null()),
    },
    (context) => {
      const { id } = context.req.valid("param");
      const open = connections.open.get(id) ?? refuse(404, `No open connection has the id ${id}`);
      const { clientId, remoteAddress } = open.status();
      auditOperator(options, context, "close", { connection: id, client_id: clientId, remote_addr: remoteAddress });
      open.closeByOperator();
      return context.json(success(null), 200);
    },
  );
}
