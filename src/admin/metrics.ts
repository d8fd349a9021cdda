import process from "node:process";
import { type Metric, Registry } from "prom-client";
import type { BrokerTotals } from "../broker/management.ts";
import { DURATION_BOUNDS } from "../telemetry/histogram.ts";
import { OPERATIONS, type Operation } from "../telemetry/telemetry.ts";
import type { AdminOptions } from "./options.ts";
import { totalsOf } from "./totals.ts";

interface Sample {
  readonly value: number;
  readonly labels?: Readonly<Record<string, string | number>>;
  readonly metricName?: string;
}

/** `null` is a figure that the back end cannot tell, which gets no sample. */
type Reading = number | null | Sample[];
type Row = readonly [name: string, type: "counter" | "gauge" | "histogram", help: string, reading: Reading];

const DURATION = "kubemq_stomp_operation_duration_seconds";
const FAILURE_EVENTS = ["auth.failure", "access.denied", "publish.error", "subscription.error", "rpc.timeout"] as const;

// No label holds a name that a client chose, so the number of series is fixed.
function read(options: AdminOptions, totals: BrokerTotals): Row[] {
  const { broker, connections, monitor, budget, settings, version, runtime } = options;
  const { counters } = monitor;
  const operations = OPERATIONS.flatMap((operation) =>
    Object.entries(counters.operations[operation]).map(([status, value]) => ({ labels: { operation, status }, value })),
  );
  const durations = OPERATIONS.flatMap((operation) => durationSamples(options, operation));
  const warnings = Object.entries(monitor.warnings.totals).map(([kind, value]) => ({ labels: { kind }, value }));
  const failures = FAILURE_EVENTS.map((event) => ({ labels: { event }, value: monitor.auditTrail.total(event) }));
  const cpu = process.cpuUsage();
  // biome-ignore format: one metric to a line reads as a table
  return [
    ["kubemq_stomp_connections", "gauge", "Open STOMP connections", connections.open.size],
    ["kubemq_stomp_max_connections", "gauge", "The limit on connections; 0 is none", settings.maxConnections],
    ["kubemq_stomp_operations_total", "counter", "Operations carried out or refused", operations],
    [DURATION, "histogram", "Time from reading a frame to its taking effect, sampled", durations],
    ["kubemq_stomp_received_bytes_total", "counter", "Bytes read from STOMP clients", counters.bytesIn],
    ["kubemq_stomp_sent_bytes_total", "counter", "Bytes written to STOMP clients", counters.bytesOut],
    ["kubemq_stomp_dropped_events_total", "counter", "Events dropped for subscribers that read too slowly", counters.droppedEvents],
    ["kubemq_stomp_redeliveries_total", "counter", "Queue messages delivered again", counters.redeliveries],
    ["kubemq_stomp_ack_timeouts_total", "counter", "Deliveries that got no ACK or NACK in time", counters.ackTimeouts],
    ["kubemq_stomp_dead_lettered_total", "counter", "Messages moved to a dead-letter queue", broker.counters.deadLettered],
    ["kubemq_stomp_dropped_replies_total", "counter", "Messages for a temporary queue that had gone, and answers that came late or second", broker.counters.undeliverable],
    ["kubemq_stomp_expired_total", "counter", "Queue messages that expired undelivered", broker.counters.expired],
    ["kubemq_stomp_omitted_tags_total", "counter", "Headers left out because the subscriber's STOMP version cannot carry them", counters.omittedTags],
    ["kubemq_stomp_warnings_total", "counter", "Warnings about a client's behaviour", warnings],
    ["kubemq_stomp_failures_total", "counter", "Audit events that report a failure, logged or not", failures],
    ["kubemq_stomp_queued_messages", "gauge", "Messages in all queues, dead letters included", totals.queued],
    ["kubemq_stomp_dead_letter_messages", "gauge", "Messages in dead-letter queues", totals.deadLetters],
    ["kubemq_stomp_stored_messages", "gauge", "Messages in the events store", totals.stored],
    ["kubemq_stomp_buffered_bytes", "gauge", "Bytes held in memory for clients", budget.bytes],
    ["kubemq_stomp_max_buffered_bytes", "gauge", "The limit on those bytes", budget.limit],
    ["kubemq_stomp_backend_up", "gauge", "1 while the back end can take messages", Number(broker.available)],
    ["kubemq_stomp_draining", "gauge", "1 while shutting down", Number(connections.draining)],
    ["kubemq_stomp_dropped_log_lines_total", "counter", "Log lines dropped because nothing read standard output", monitor.log.droppedLines],
    ["kubemq_stomp_build_info", "gauge", "Always 1", [{ labels: { version, runtime, backend: broker.kind }, value: 1 }]],
    ["process_cpu_seconds_total", "counter", "Processor time used", (cpu.user + cpu.system) / 1e6],
    ["process_resident_memory_bytes", "gauge", "Resident memory", process.memoryUsage.rss()],
    ["process_start_time_seconds", "gauge", "When the server started, in Unix time", monitor.startedAt / 1000],
  ];
}

function durationSamples({ monitor }: AdminOptions, operation: Operation): Sample[] {
  const { counts, sum } = monitor.durations[operation];
  let total = 0;
  const buckets = [...counts].map((count, index) => {
    total += count;
    return {
      metricName: `${DURATION}_bucket`,
      labels: { operation, le: DURATION_BOUNDS[index] ?? "+Inf" },
      value: total,
    };
  });
  return [
    ...buckets,
    { metricName: `${DURATION}_sum`, labels: { operation }, value: sum },
    { metricName: `${DURATION}_count`, labels: { operation }, value: total },
  ];
}

/** The server counts in plain numbers. They are handed to prom-client only here, so that a message never pays for it. */
export async function scrape(options: AdminOptions): Promise<{ text: string; contentType: string }> {
  const registry = new Registry();
  for (const [name, type, help, reading] of read(options, await totalsOf(options))) {
    const values = typeof reading === "number" ? [{ value: reading }] : (reading ?? []);
    // A registry needs only `name` and `get`, and prom-client's own Histogram cannot take ready-made counts.
    registry.registerMetric({ name, get: async () => ({ name, type, help, values }) } as unknown as Metric);
  }
  return { text: await registry.metrics(), contentType: registry.contentType };
}
