import { z } from "@hono/zod-openapi";
import type { ClientLabel } from "../../telemetry/telemetry.ts";
import { verdictOn } from "../../telemetry/verdict.ts";
import { WARNINGS } from "../../telemetry/warnings.ts";
import { isoTime, matching, pageOf, paging, search } from "../http/envelope.ts";
import type { Routes } from "../http/routes.ts";
import type { AdminOptions } from "../options.ts";
import { AuditRecords, Features, type NamedClient, type Occurrences, type Shape, Warnings } from "../shapes/index.ts";

const query = z.object({ search, ...paging });

function nameClient({ id, clientId, remoteAddress }: ClientLabel): Shape<typeof NamedClient> {
  return { connection_id: id, client_id: clientId, remote_addr: remoteAddress };
}

function howOften(seen: { count: number; firstAt: number; lastAt: number }): Shape<typeof Occurrences> {
  return { count: seen.count, first_at: isoTime(seen.firstAt), last_at: isoTime(seen.lastAt) };
}

export function addReports(routes: Routes, { monitor }: AdminOptions): void {
  routes.json("GET /api/stomp/warnings", {
    summary: "Clients in trouble, and the cure, most recent first",
    query,
    answer: Warnings,
    handle({ query }) {
      const rows = matching(monitor.warnings.list(), query.search, ({ kind, destination, client }) => [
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
    query,
    answer: Features,
    handle({ query }) {
      const uses = monitor.compatibility.list();
      const rows = matching(uses, query.search, (use) => [use.name, use.outcome, use.advice, ...use.clients.keys()]);
      const features = pageOf(rows, query).map(({ kind, name, outcome, advice, clients, ...seen }) => ({
        kind,
        name,
        outcome,
        advice,
        clients: Array.from(clients.values(), ({ client, count }) => ({ ...nameClient(client), count })),
        ...howOften(seen),
      }));
      const verdict = verdictOn(uses);
      return { features, total: rows.length, verdict: { ...verdict, profile: verdict.profile ?? null } };
    },
  });

  routes.json("GET /api/audit", {
    summary: "Recent audit events, newest first",
    query,
    answer: AuditRecords,
    handle({ query }) {
      const rows = matching(monitor.auditTrail.recent(), query.search, (row) => [
        row.event,
        ...Object.entries(row.fields).map((field) => field.join(" ")),
      ]);
      const events = pageOf(rows, query).map((row) => ({ ...row, time: isoTime(row.time) }));
      return { events, total: rows.length };
    },
  });
}
