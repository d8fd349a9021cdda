import { z } from "@hono/zod-openapi";
import { hostOf, prefixOfHost } from "../../broker/channel.ts";
import type {
  ClosedConnection,
  ConnectionDirectory,
  ConnectionStatus,
  OpenConnection,
} from "../../broker/management/connections.ts";
import { PATTERNS } from "../../broker/message.ts";
import { shownNameOf } from "../../broker/shown-name.ts";
import { anyName, prefixesIn, vhost } from "../channels/name.ts";
import { isoTime, matching, pageOf, paging, refuse, search } from "../http/envelope.ts";
import type { Operator } from "../http/operator.ts";
import type { Routes } from "../http/routes.ts";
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
const channel = anyName.optional().describe("Only subscribers to this dotted name");
const pattern = z.enum(PATTERNS).default("queues").describe("The pattern of `channel`");
const openQuery = z.object({ search, vhost, channel, pattern, order, ...paging });
const params = z.object({ id: z.string() });

function describe(status: ConnectionStatus): shapes.Shape<typeof shapes.Connection> {
  return {
    id: status.id,
    client_id: status.clientId,
    given_id: status.givenId,
    protocol: status.protocol,
    username: status.username,
    vhost: status.vhost,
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
    ack_timeouts: status.ackTimeouts,
    not_acknowledging: status.isNotAcknowledging,
  };
}

/** A client that has not been let in is in no virtual host, whichever one it asked for. */
function hostEnteredBy({ protocol, version, vhost }: ConnectionStatus): string | undefined {
  return protocol === "stomp" && !version ? undefined : vhost;
}

/** An ERROR's detail may quote a part of a message, which is not for a monitor's eyes. */
function detailFor(operator: Operator, closed: ClosedConnection): string {
  return operator.may("inspect", hostEnteredBy(closed)) ? closed.detail : closed.detail.replace(/".*"/s, '"…"');
}

function describeClosed(operator: Operator, closed: ClosedConnection): shapes.Shape<typeof shapes.ClosedConnection> {
  const { closedAt, reason } = closed;
  return { ...describe(closed), closed_at: isoTime(closedAt), reason, detail: detailFor(operator, closed) };
}

/** The texts that `search` looks through. They include the words that the dashboard shows for the connection. */
function textsOf(status: ConnectionStatus): string[] {
  const { id, clientId, givenId, username, remoteAddress, protocol, version, transport } = status;
  const mark = status.isNotAcknowledging ? "not acknowledging" : "";
  const speaks = protocol === "grpc" ? protocol : version ? `${protocol} ${version}` : "before CONNECT";
  return [id, clientId, givenId, username, remoteAddress, protocol, `${speaks} · ${transport}`, mark, status.vhost];
}

export function addConnections(routes: Routes, options: AdminOptions): void {
  const directories: readonly ConnectionDirectory[] = [options.connections, options.grpcConnections];
  const openWith = (id: string): OpenConnection | undefined =>
    directories.find(({ open }) => open.has(id))?.open.get(id);
  const allClosed = (): ClosedConnection[] => directories.flatMap(({ closed }) => closed);

  function listOpen(
    { query, operator }: { query: z.output<typeof openQuery>; operator: Operator },
    protocol?: "stomp",
  ): shapes.Shape<typeof shapes.Connections> {
    const hosts = prefixesIn(options, operator, "monitor", query.vhost);
    const all = directories
      .flatMap(({ open }) => [...open.values()])
      .filter((open) => !query.channel || open.subscribesTo(query.pattern, query.channel))
      .map((open) => open.status())
      .filter((status) => operator.may("monitor", hostEnteredBy(status)))
      .filter(
        (status) =>
          (!protocol || status.protocol === protocol) && hosts?.includes(prefixOfHost(status.vhost)) !== false,
      );
    const rows = matching(all, query.search, textsOf).sort((a, b) => a.connectedAt - b.connectedAt);
    if (query.order !== "connected_at") {
      const figure = FIGURES[query.order];
      rows.sort((a, b) => b[figure] - a[figure]);
    }
    // Each ack timeout halves a consumer's window, so one that never acknowledges would otherwise sink to the bottom.
    if (query.order === "unsettled") rows.sort((a, b) => Number(b.isNotAcknowledging) - Number(a.isNotAcknowledging));
    return { connections: pageOf(rows, query).map(describe), total: rows.length };
  }

  routes.json("GET /api/connections", {
    summary: "Open connections, oldest first",
    role: "monitor",
    query: openQuery,
    answer: shapes.Connections,
    handle: (call) => listOpen(call),
  });

  routes.json("GET /api/stomp/connections", {
    summary: "The same for STOMP alone, at the path that KubeMQ has",
    role: "monitor",
    query: openQuery,
    answer: shapes.Connections,
    handle: (call) => listOpen(call, "stomp"),
  });

  routes.json("GET /api/closed-connections", {
    summary: "Recently closed connections with their reasons, newest first",
    role: "monitor",
    query: z.object({ search, ...paging }),
    answer: shapes.ClosedConnections,
    handle({ query, operator }) {
      const closed = allClosed().filter((each) => operator.may("monitor", hostEnteredBy(each)));
      const rows = matching(closed, query.search, (row) => [...textsOf(row), row.reason, detailFor(operator, row)]);
      rows.reverse().sort((a, b) => b.closedAt - a.closedAt);
      return { connections: pageOf(rows, query).map((row) => describeClosed(operator, row)), total: rows.length };
    },
  });

  routes.json("GET /api/connections/{id}", {
    summary: "One connection, open or recently closed, and a page of its subscriptions",
    role: "monitor",
    params,
    query: z.object(paging),
    answer: shapes.ConnectionDetail,
    handle({ params: { id }, query, operator }) {
      const open = openWith(id);
      const closed = allClosed().find((each) => each.id === id);
      const status = closed ?? open?.status() ?? refuse(404, `No open or recently closed connection has the id ${id}`);
      operator.require("monitor", hostEnteredBy(status));
      const connection = closed ? describeClosed(operator, closed) : describe(status);
      // The calls of one gRPC connection may be in several hosts.
      const all = open?.subscriptions().filter(({ channel }) => operator.may("monitor", hostOf(channel))) ?? [];
      const subscriptions = pageOf(all, query).map((each) => ({ ...each, channel: shownNameOf(each.channel) }));
      return { connection, subscriptions, total: all.length };
    },
  });

  routes.json("DELETE /api/connections/{id}", {
    summary: "Close a connection; its unsettled deliveries go back to their queues",
    role: "operate",
    params,
    answer: z.null(),
    handle({ params: { id }, operator, audit }) {
      const open = openWith(id) ?? refuse(404, `No open connection has the id ${id}`);
      const { clientId, givenId, remoteAddress, vhost } = open.status();
      operator.require("operate", hostEnteredBy(open.status()));
      const client = { client_id: clientId, given_id: givenId || undefined, remote_addr: remoteAddress };
      audit("close", { connection: id, ...client, vhost });
      open.closeByOperator();
      return null;
    },
  });
}
