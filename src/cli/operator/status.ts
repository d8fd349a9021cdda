import type { Command } from "commander";
import type { Overview, Shape } from "../../admin/shapes/index.ts";
import { bytes, duration, facts } from "../format.ts";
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
  const trouble = overview.draining ? "it is shutting down" : !overview.available && "its back end is unavailable";
  await print(flags.json ? jsonLine({ ready: !trouble, ...overview }) : describe(overview, !trouble));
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
    "Since the start": `${traffic.sent} sent, ${traffic.delivered} delivered, ${traffic.settled} settled`,
    Redeliveries: overview.redeliveries,
    "Dropped events": overview.dropped_events,
    Buffered: `${bytes(overview.buffered_bytes)} of ${bytes(overview.max_buffered_bytes)}`,
    Data: data === null ? null : bytes(data),
    "Free disk": free === null ? null : bytes(free),
    "Recent warnings": overview.recent_warnings,
  });
}
