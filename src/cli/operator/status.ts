import type { Command } from "commander";
import type { Group, Overview, Shape } from "../../admin/shapes/index.ts";
import { bytes, duration, facts, table } from "../format.ts";
import { jsonLine, print } from "../terminal.ts";
import { AdminClient, addReportFlags, type ReportFlags } from "./admin-client.ts";

const UNKNOWN = "unavailable";

export function defineStatus(command: Command): void {
  command
    .description("Prints a running server's state and totals. It exits with 1 unless the server is ready.")
    .action(status);
  addReportFlags(command);
}

async function status(flags: ReportFlags): Promise<void> {
  const overview = await new AdminClient(flags).get<Shape<typeof Overview>>("/overview");
  const { draining, available, group } = overview;
  const away = group?.role === "standby" ? "it is a standby" : "its back end is unavailable";
  const trouble = draining ? "it is shutting down" : !available && away;
  await print(flags.json ? jsonLine({ ready: !trouble, ...overview }) : describe(overview, !trouble));
  if (group && !flags.json) await print(describeGroup(group));
  if (trouble) throw new Error(`the server is not ready: ${trouble}`);
}

function describe(overview: Shape<typeof Overview>, isReady: boolean): string {
  const { traffic, traffic_by_protocol: by, data_bytes: data, free_disk_bytes: free } = overview;
  return facts({
    State: isReady ? "ready" : "not ready",
    Version: `${overview.version} on ${overview.runtime}`,
    "Back end": overview.backend,
    "Up for": duration((Date.parse(overview.now) - Date.parse(overview.started_at)) / 1000),
    Connections: `${traffic.connections} (${by.stomp.connections} STOMP, ${by.grpc.connections} gRPC)`,
    Queued: overview.queued ?? UNKNOWN,
    Delayed: overview.delayed ?? UNKNOWN,
    "Dead letters": overview.dead_letters ?? UNKNOWN,
    Stored: overview.stored ?? UNKNOWN,
    "Since the start": `${traffic.sent} sent, ${traffic.refused} refused, ${traffic.delivered} delivered, ${traffic.settled} settled`,
    Redeliveries: overview.redeliveries,
    "Dropped events": overview.dropped_events,
    Buffered: `${bytes(overview.buffered_bytes)} of ${bytes(overview.max_buffered_bytes)}`,
    Data: data === null ? null : bytes(data),
    "Free disk": free === null ? null : bytes(free),
    "Recent warnings": overview.recent_warnings,
  });
}

function describeGroup(group: Shape<typeof Group>): string {
  const members = table(group.members, {
    MEMBER: ({ name, is_self }) => (is_self ? `${name} (this one)` : name),
    ROLE: ({ role }) => role,
    LAG: ({ lag }) => lag,
    VERSION: ({ version }) => version,
  });
  const about = facts({
    Group: group.name,
    Role: group.role,
    Term: group.term ?? "none",
    Position: group.position,
    Journal: group.journal_bytes === null ? UNKNOWN : bytes(group.journal_bytes),
    Problem: group.problem,
    "Set aside": group.set_aside.join(", ") || null,
  });
  return `\n${about}${group.members.length > 0 ? `\n${members}` : ""}`;
}
