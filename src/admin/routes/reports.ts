import { z } from "@hono/zod-openapi";
import { DEFAULT_HOST } from "../../broker/channel.ts";
import { looseNameOf } from "../../broker/channel-name.ts";
import type { ClientLabel } from "../../telemetry/telemetry.ts";
import { verdictOn } from "../../telemetry/verdict.ts";
import { WARNINGS } from "../../telemetry/warnings.ts";
import { isoTime, matching, pageOf, paging, search } from "../http/envelope.ts";
import type { Routes } from "../http/routes.ts";
import type { AdminOptions } from "../options.ts";
import {
  type AuditRecord,
  AuditRecords,
  Features,
  type NamedClient,
  type Occurrences,
  type Shape,
  Warnings,
} from "../shapes/index.ts";

const query = z.object({ search, ...paging });

function nameClient({ id, clientId, givenId, remoteAddress }: ClientLabel): Shape<typeof NamedClient> {
  return { connection_id: id, client_id: clientId, given_id: givenId, remote_addr: remoteAddress };
}

function howOften(seen: { count: number; firstAt: number; lastAt: number }): Shape<typeof Occurrences> {
  return { count: seen.count, first_at: isoTime(seen.firstAt), last_at: isoTime(seen.lastAt) };
}

/** A feature's row, narrowed to some of its clients, whose uses alone it then counts. No row if there are none. */
function usedBy<Use extends { count: number; clients: { count: number }[] }>(use: Use, clients: Use["clients"]): Use[] {
  if (clients.length === use.clients.length) return [use];
  return clients.length > 0 ? [{ ...use, clients, count: clients.reduce((sum, { count }) => sum + count, 0) }] : [];
}

/** The virtual host that an event is about. One about no client and no channel, such as a login, is the whole server's. */
function hostIn({ vhost, client_id, channel }: Shape<typeof AuditRecord>["fields"]): string | undefined {
  if (vhost !== undefined) return String(vhost);
  return (client_id ?? channel) === undefined ? undefined : DEFAULT_HOST;
}

/** The dashboard repeats its search every second, so each event's text is made once. */
const searchedTexts = new WeakMap<object, string>();

function textOf(record: Pick<Shape<typeof AuditRecord>, "event" | "fields">): string {
  const lines = (): string[] => [record.event, ...Object.entries(record.fields).map((field) => field.join(" "))];
  if (!searchedTexts.has(record))
    searchedTexts.set(record, [...new Set([...lines(), ...lines().map(looseNameOf)])].join("\n"));
  return searchedTexts.get(record) as string;
}

export function addReports(routes: Routes, { monitor }: AdminOptions): void {
  routes.json("GET /api/stomp/warnings", {
    summary: "Clients in trouble, and the cure, most recent first",
    role: "monitor",
    query,
    answer: Warnings,
    handle({ query, operator }) {
      const all = monitor.warnings.list().filter(({ client }) => operator.may("monitor", client.vhost));
      const rows = matching(all, query.search, ({ kind, destination, client }) => [
        kind,
        destination,
        ...Object.values(WARNINGS[kind]),
        ...Object.values(client),
      ]);
      const warnings = pageOf(rows, query).map(({ kind, destination, client, ...seen }) => ({
        kind,
        ...WARNINGS[kind],
        destination,
        ...nameClient(client),
        ...howOften(seen),
      }));
      return { warnings, total: rows.length };
    },
  });

  routes.json("GET /api/stomp/compatibility", {
    summary: "Other brokers' features that clients have used, and what to do instead, most used first",
    role: "monitor",
    query,
    answer: Features,
    handle({ query, operator }) {
      const uses = monitor.compatibility.list().flatMap((use) => {
        const all = [...use.clients.values()];
        const clients = all.filter(({ client }) => operator.may("monitor", client.vhost));
        return usedBy({ ...use, clients: all }, clients);
      });
      // A search for a client keeps only the clients that it finds.
      const rows = uses.flatMap((use) => {
        const texts = [use.name, use.outcome, use.advice];
        const clients = matching(use.clients, query.search, ({ client }) => [...texts, ...Object.values(client)]);
        return usedBy(use, clients);
      });
      const features = pageOf(rows, query).map(({ kind, name, outcome, advice, clients, ...seen }) => ({
        kind,
        name,
        outcome,
        advice,
        clients: clients.map(({ client, count }) => ({ ...nameClient(client), count })),
        ...howOften(seen),
      }));
      const verdict = verdictOn(uses);
      return { features, total: rows.length, verdict: { ...verdict, profile: verdict.profile ?? null } };
    },
  });

  routes.json("GET /api/audit", {
    summary: "Operators' actions and recent audit events, newest first",
    role: "inspect",
    query,
    answer: AuditRecords,
    async handle({ query, operator }) {
      const { actions, problem } = await routes.actions.read();
      const all = [...actions, ...monitor.auditTrail.recent()].filter((row) =>
        operator.may("inspect", hostIn(row.fields)),
      );
      const rows = matching(all, query.search, (row) => [textOf(row)]).sort((a, b) => b.id - a.id);
      const events = pageOf(rows, query).map(({ id, time, event, fields }) => ({
        id,
        time: isoTime(time),
        event,
        fields,
      }));
      return { events, total: rows.length, problem };
    },
  });
}
