import process from "node:process";
import { offers } from "../../broker/capabilities.ts";
import { hostOf, hostPrefixOf, isTemporary, localNameOf } from "../../broker/channel.ts";
import type { ChannelInfo } from "../../broker/management/channel-manager.ts";
import { exchangeNameOf } from "../../broker/router.ts";
import { residentBytes } from "../../telemetry/resident.ts";
import { OPERATIONS } from "../../telemetry/telemetry.ts";
import type { Operator } from "../http/operator.ts";
import type { AdminOptions } from "../options.ts";
import { histogramSamples, type Metric, type Sample } from "./text-format.ts";
import { takesMessages, totalsOf } from "./totals.ts";
import { type ProtocolTraffic, trafficByProtocol } from "./traffic.ts";

const FAILURE_EVENTS = ["auth.failure", "access.denied", "publish.error", "subscription.error", "rpc.timeout"] as const;

function hostLabelOf(channel: string): { vhost?: string } {
  return hostPrefixOf(channel) ? { vhost: hostOf(channel) } : {};
}

/** No label holds a name that a client chose, so the operator decides how many series there can be. */
export async function serverMetrics(options: AdminOptions, operator: Operator): Promise<Metric[]> {
  const totals = await totalsOf(options);
  const { broker, connections, monitor, budget, settings, version, runtime } = options;
  const { counters } = monitor;
  const operations = OPERATIONS.flatMap((operation) =>
    Object.entries(counters.operations[operation]).map(([status, value]) => ({ labels: { operation, status }, value })),
  );
  const durations = OPERATIONS.flatMap((operation) => histogramSamples(monitor.durations[operation], { operation }));
  const warnings = Object.entries(monitor.warnings.totals).map(([kind, value]) => ({ labels: { kind }, value }));
  const failures = FAILURE_EVENTS.map((event) => ({ labels: { event }, value: monitor.auditTrail.total(event) }));
  const traffic = trafficByProtocol(options);
  const byProtocol = (figure: keyof ProtocolTraffic): Sample[] =>
    Object.entries(traffic).map(([protocol, figures]) => ({ labels: { protocol }, value: figures[figure] }));
  const directories = { stomp: connections, grpc: options.grpcConnections };
  const silent = Object.entries(directories).map(([protocol, { open }]) => ({
    labels: { protocol },
    value: [...open.values()].filter((connection) => connection.isNotAcknowledging).length,
  }));
  const syncs = offers(broker.capabilities, "local storage") ? histogramSamples(monitor.syncDurations) : null;
  const unroutable = [...broker.unroutable.byExchange]
    .filter(([space]) => options.hosts.definitions.router.exchangeOf(space) && operator.may("monitor", hostOf(space)))
    .map(([space, value]) => ({ labels: { ...hostLabelOf(space), exchange: exchangeNameOf(space) }, value }));
  const cpu = process.cpuUsage();
  // biome-ignore format: one metric to a line reads as a table
  return [
    ["kubemq_stomp_messages_in_total", "counter", "Messages, requests and answers taken in", byProtocol("sent")],
    ["kubemq_stomp_messages_refused_total", "counter", "Messages that were not taken in", byProtocol("refused")],
    ["kubemq_stomp_messages_out_total", "counter", "Messages, requests and answers delivered", byProtocol("delivered")],
    ["kubemq_stomp_messages_settled_total", "counter", "Queue deliveries answered, or acknowledged automatically", byProtocol("settled")],
    ["kubemq_stomp_clients", "gauge", "Open connections", byProtocol("connections")],
    ["kubemq_stomp_clients_not_acknowledging", "gauge", "Connections that take queue messages and do not answer them", silent],
    ["kubemq_stomp_connections", "gauge", "Open STOMP connections", connections.open.size],
    ["kubemq_stomp_max_connections", "gauge", "The limit on connections; 0 is none", settings.maxConnections],
    ["kubemq_stomp_operations_total", "counter", "Operations carried out or refused", operations],
    ["kubemq_stomp_operation_duration_seconds", "histogram", "Time from reading a frame to its taking effect, sampled", durations],
    ["kubemq_stomp_received_bytes_total", "counter", "Bytes read from STOMP clients", counters.bytesIn],
    ["kubemq_stomp_sent_bytes_total", "counter", "Bytes written to STOMP clients", counters.bytesOut],
    ["kubemq_stomp_dropped_events_total", "counter", "Events dropped for subscribers that read too slowly", counters.droppedEvents],
    ["kubemq_stomp_redeliveries_total", "counter", "Queue messages delivered again", counters.redeliveries],
    ["kubemq_stomp_ack_timeouts_total", "counter", "Deliveries that got no ACK or NACK in time", counters.ackTimeouts],
    ["kubemq_stomp_dead_lettered_total", "counter", "Messages moved to a dead-letter queue", broker.counters.deadLettered],
    ["kubemq_stomp_dropped_replies_total", "counter", "Messages for a temporary queue that had gone, and answers that came late or second", broker.counters.undeliverable],
    ["kubemq_stomp_unroutable_total", "counter", "Events that reached no queue and no subscriber", unroutable],
    ["kubemq_stomp_expired_total", "counter", "Queue messages that expired undelivered", broker.counters.expired],
    ["kubemq_stomp_overflowed_total", "counter", "Messages that a full queue discarded, as its onOverflow asks", broker.counters.overflowed],
    ["kubemq_stomp_omitted_tags_total", "counter", "Headers left out because the subscriber's STOMP version cannot carry them", counters.omittedTags],
    ["kubemq_stomp_warnings_total", "counter", "Warnings about a client's behaviour", warnings],
    ["kubemq_stomp_failures_total", "counter", "Audit events that report a failure, logged or not", failures],
    ["kubemq_stomp_queued_messages", "gauge", "Messages in all queues, dead letters included", totals.queued],
    ["kubemq_stomp_dead_letter_messages", "gauge", "Messages in dead-letter queues", totals.deadLetters],
    ["kubemq_stomp_delayed_messages", "gauge", "Queue messages whose delay has not ended", totals.delayed],
    ["kubemq_stomp_stored_messages", "gauge", "Messages in the events store", totals.stored],
    ["kubemq_stomp_data_bytes", "gauge", "The size of the data's files", totals.dataBytes],
    ["kubemq_stomp_damaged_messages", "gauge", "Messages that could not be read, and were set aside", totals.damaged],
    ["kubemq_stomp_damage_found_total", "counter", "Times that damaged data was met", totals.damageFound],
    ["kubemq_stomp_disk_free_bytes", "gauge", "Room left on the data's disk", totals.freeDiskBytes],
    ["kubemq_stomp_sync_duration_seconds", "histogram", "Time that a commit takes, with its sync", syncs],
    ["kubemq_stomp_buffered_bytes", "gauge", "Bytes held in memory for clients", budget.bytes],
    ["kubemq_stomp_max_buffered_bytes", "gauge", "The limit on those bytes", budget.limit],
    ["kubemq_stomp_backend_up", "gauge", "1 while the back end can take messages", Number(takesMessages(options))],
    ["kubemq_stomp_draining", "gauge", "1 while shutting down", Number(connections.draining)],
    ["kubemq_stomp_dropped_log_lines_total", "counter", "Log lines dropped because nothing read standard output", monitor.log.droppedLines],
    ["kubemq_stomp_build_info", "gauge", "Always 1", [{ labels: { version, runtime, backend: broker.name }, value: 1 }]],
    ...groupMetrics(options),
    ["process_cpu_seconds_total", "counter", "Processor time used", (cpu.user + cpu.system) / 1e6],
    ["process_resident_memory_bytes", "gauge", "Resident memory", residentBytes()],
    ["process_start_time_seconds", "gauge", "When the server started, in Unix time", monitor.startedAt / 1000],
  ];
}

function groupMetrics({ group }: AdminOptions): Metric[] {
  if (!group) return [];
  const status = group.status();
  const role = group.isActive ? "active" : "standby";
  const of = (value: number | null = null, labels = {}): Sample[] => [
    { labels: { group: status.name, ...labels }, value },
  ];
  // biome-ignore format: one metric to a line reads as a table
  return [
    ["kubemq_stomp_group_info", "gauge", "Always 1; its labels have the role and the term", of(1, { role, term: status.term ?? "" })],
    ["kubemq_stomp_group_active", "gauge", "1 on the active server, and 0 on a standby", of(Number(group.isActive))],
    ["kubemq_stomp_group_standbys", "gauge", "Standbys that follow the journal", of(status.members.filter((each) => each.role === "standby").length)],
    ["kubemq_stomp_group_lag_commits", "gauge", "Commits that this server has yet to apply", of(status.members.find(({ isSelf }) => isSelf)?.lag)],
    ["kubemq_stomp_group_set_aside_folders", "gauge", "Folders that this server has set aside", of(status.setAside.length)],
    ["kubemq_stomp_journal_up", "gauge", "1 while this server can follow or write the journal", of(Number(!status.problem))],
    ["kubemq_stomp_journal_position", "gauge", "The number of the journal's last commit", of(status.position)],
    ["kubemq_stomp_journal_bytes", "gauge", "The journal's size in PostgreSQL", of(status.journalBytes)],
  ];
}

/** How many temporary queues may come before the last one that is shown. */
const MAX_PASSED_OVER = 1000;

/** Of the deepest `limit` queues. Temporary ones are left out, as each new name would be new series. */
export async function queueMetrics(
  { broker, clock }: AdminOptions,
  operator: Operator,
  limit: number,
): Promise<Metric[]> {
  const hosts = operator.prefixesFor("monitor");
  const query = { pattern: "queues", hosts, order: "depth", offset: 0, limit: limit + MAX_PASSED_OVER } as const;
  const { channels, total } = await broker.channels.list(query);
  const lasting = channels.filter(({ name }) => !isTemporary(name));
  const queues = lasting.slice(0, limit);
  const omitted = total - channels.length + lasting.length - queues.length;
  const each = (figure: (queue: ChannelInfo) => number | null): Sample[] =>
    queues.map((queue) => ({
      labels: { ...hostLabelOf(queue.name), queue: localNameOf(queue.name) },
      value: figure(queue),
    }));
  const ageOf = ({ oldestTimestamp, depth }: ChannelInfo): number | null => {
    if (oldestTimestamp === null) return depth === 0 ? 0 : null;
    return Math.max(clock.now() - oldestTimestamp, 0) / 1000;
  };
  // biome-ignore format: one metric to a line reads as a table
  return [
    ["kubemq_stomp_queue_messages", "gauge", "Messages that wait or are unsettled", each((queue) => queue.depth)],
    ["kubemq_stomp_queue_bytes", "gauge", "The size of those messages", each((queue) => queue.bytes)],
    ["kubemq_stomp_queue_delayed_messages", "gauge", "Messages whose delay has not ended", each((queue) => queue.delayed)],
    ["kubemq_stomp_queue_unsettled_messages", "gauge", "Messages that consumers hold", each((queue) => queue.unsettled)],
    ["kubemq_stomp_queue_oldest_age_seconds", "gauge", "The age of the oldest message; 0 if there is none", each(ageOf)],
    ["kubemq_stomp_queue_consumers", "gauge", "Consumers, of any protocol", each((queue) => queue.consumers)],
    ["kubemq_stomp_queue_paused", "gauge", "1 while an operator has it paused", each((queue) => Number(queue.isPaused === true))],
    ["kubemq_stomp_queue_messages_in_total", "counter", "Messages sent to the queue", each((queue) => queue.sent)],
    ["kubemq_stomp_queue_refused_total", "counter", "Messages turned away because the queue was full", each((queue) => queue.refused)],
    ["kubemq_stomp_queue_messages_out_total", "counter", "Deliveries, repeats included", each((queue) => queue.delivered)],
    ["kubemq_stomp_queue_expired_total", "counter", "Messages that expired undelivered", each((queue) => queue.expired)],
    ["kubemq_stomp_omitted_queues", "gauge", "Queues that the limit left out", omitted],
  ];
}
