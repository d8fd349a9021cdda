import { isoTime } from "../http/envelope.ts";
import type { Routes } from "../http/routes.ts";
import { takesMessages, totalsOf } from "../metrics/totals.ts";
import { allTraffic, trafficByProtocol } from "../metrics/traffic.ts";
import type { AdminOptions } from "../options.ts";
import { type Group, Overview, Settings, type Shape } from "../shapes/index.ts";

const RECENT_MS = 5 * 60_000;

function describeGroup({ isActive, status }: NonNullable<AdminOptions["group"]>): Shape<typeof Group> {
  const { journalBytes, setAside, members, ...rest } = status();
  return {
    ...rest,
    role: isActive ? "active" : "standby",
    journal_bytes: journalBytes,
    set_aside: [...setAside],
    members: members.map(({ isSelf, ...member }) => ({ ...member, is_self: isSelf })),
  };
}

export function addServer(routes: Routes, options: AdminOptions): void {
  const { broker, connections, monitor, budget, clock, group } = options;

  routes.json("GET /api/overview", {
    summary: "The server's state and totals",
    role: "monitor",
    answer: Overview,
    async handle({ operator }) {
      const totals = await totalsOf(options);
      const { redeliveries, droppedEvents } = monitor.counters;
      const now = clock.now();
      const warnings = monitor.warnings.raisedWithin(RECENT_MS);
      const vhosts = Array.from(operator.hostRoles, ([name, role]) => ({ name, role }));
      return {
        operator: { name: operator.name ?? null, role: operator.role ?? null, vhosts },
        version: options.version,
        runtime: options.runtime,
        backend: broker.name,
        lacks: Object.keys(broker.capabilities.lacks),
        available: takesMessages(options),
        group: group ? describeGroup(group) : null,
        draining: connections.draining,
        started_at: isoTime(monitor.startedAt),
        now: isoTime(now),
        vhosts: options.hosts.definitions.hosts.size || 1,
        max_connections: options.settings.maxConnections,
        queued: totals.queued,
        dead_letters: totals.deadLetters,
        stored: totals.stored,
        redeliveries,
        dropped_events: droppedEvents,
        buffered_bytes: budget.bytes,
        max_buffered_bytes: budget.limit,
        traffic: allTraffic(options),
        traffic_by_protocol: trafficByProtocol(options),
        delayed: totals.delayed,
        data_bytes: totals.dataBytes,
        free_disk_bytes: totals.freeDiskBytes,
        recent_warnings: warnings.filter(({ client }) => operator.may("monitor", client.vhost)).length,
      };
    },
  });

  routes.json("GET /api/settings", {
    summary: "The settings in force, secrets hidden",
    role: "monitor",
    answer: Settings,
    handle: () => ({ settings: options.settingsInForce }),
  });
}
