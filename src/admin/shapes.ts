// What the API answers. The OpenAPI document and the dashboard's types both come from here.
import { z } from "zod";
import { PATTERNS } from "../broker/message.ts";

const count = z.int().min(0);
const time = z.iso.datetime();
const scalar = z.union([z.string(), z.number(), z.boolean()]);
const figure = z.number().nullable().describe("null if the pattern has none or the back end cannot tell");

export const Overview = z.object({
  version: z.string(),
  runtime: z.string(),
  backend: z.enum(["embedded", "kubemq"]),
  available: z.boolean(),
  draining: z.boolean(),
  started_at: time,
  now: time,
  connections: count,
  max_connections: count,
  queued: figure,
  dead_letters: figure,
  stored: figure,
  sent: count.describe("By STOMP clients, since the start"),
  delivered: count,
  acknowledged: count,
  redeliveries: count,
  dropped_events: count,
  buffered_bytes: count,
  max_buffered_bytes: count,
  recent_warnings: count.describe("Raised in the last five minutes"),
});

export const Connection = z.object({
  id: z.string(),
  client_id: z.string(),
  username: z.string(),
  protocol_version: z.string(),
  transport: z.string(),
  remote_addr: z.string(),
  connected_at: time,
  subscriptions: count,
  messages_in: count,
  messages_out: count,
  bytes_in: count,
  bytes_out: count,
  waiting_bytes: count,
  unsettled: count,
  dropped: count,
});
export const Connections = z.object({ connections: z.array(Connection), total: count });

export const ClosedConnection = Connection.extend({ closed_at: time, reason: z.string(), detail: z.string() });
export const ClosedConnections = z.object({ connections: z.array(ClosedConnection), total: count });

export const Subscription = z.object({
  id: z.string(),
  destination: z.string(),
  pattern: z.string(),
  channel: z.string().describe("What it reads: for a durable subscription, its queue"),
  ack: z.string(),
  unsettled: count,
  dropped: count,
});
export const ConnectionDetail = z.object({
  connection: z.union([ClosedConnection, Connection]),
  subscriptions: z.array(Subscription),
  total: count,
});

export const ChannelPurpose = z.object({
  kind: z.enum([
    "ordinary",
    "durable subscription",
    "shared subscription",
    "virtual topic queue",
    "temporary queue",
    "temporary topic",
    "auto-delete queue",
    "exclusive queue",
  ]),
  lifetime: z
    .enum(["kept", "connection", "consumers"])
    .nullable()
    .describe("A queue is kept, or goes with its connection, or with its last consumer"),
  bindings: z
    .array(z.object({ topic: z.string(), selector: z.string().nullable() }))
    .describe("The events that a queue collects; `#` is any number of segments"),
  owner: z.string().nullable().describe("The one identity that may read it"),
  unused_since: time.nullable().describe("Since when a queue that a client declared has had no consumer"),
  max_unused_ms: z.number().nullable().describe("It is removed after this long with no consumer"),
  settings: z.record(z.string(), scalar).describe("What clients declared, named as in STOMPGATE_QUEUES_FILE"),
});

export const Channel = z.object({
  pattern: z.enum(PATTERNS),
  name: z.string(),
  depth: figure,
  bytes: figure,
  delayed: figure,
  oldest_age_seconds: figure,
  first_sequence: figure,
  last_sequence: figure,
  consumers: count,
  unsettled: count,
  sent: count,
  sent_bytes: count,
  delivered: count,
  expired: count,
  last_sent_at: time.nullable(),
  send_rate: z.number().nullable().describe("Messages a second; null for a channel that has only just appeared"),
  deliver_rate: z.number().nullable(),
  ...ChannelPurpose.shape,
});
export const Channels = z.object({ channels: z.array(Channel), total: count });

export const Content = z.object({
  metadata: z.string(),
  tags: z.record(z.string(), z.string()),
  body: z.string(),
  encoding: z.enum(["utf8", "base64"]),
  size: count.describe("Of the whole body, in bytes"),
  truncated: z.boolean(),
});

export const KeptMessage = Content.extend({
  sequence: count,
  timestamp: time,
  client_id: z.string().nullable(),
  deliveries: count.nullable(),
  deliver_at: time.nullable(),
  expires_at: time.nullable(),
  dead_lettered_from: z.string().nullable(),
  topic: z.string().nullable().describe("Where an event that a queue collected was published"),
});
export const Messages = z.object({
  messages: z.array(KeptMessage),
  next_after: count.nullable().describe("The `after` of the next page; null on the last"),
});

export const Reply = Content.extend({ executed: z.boolean(), error: z.string() });
export const Affected = z.object({ count });

const client = { connection_id: z.string(), client_id: z.string(), remote_addr: z.string() };
const occurrences = { count, first_at: time, last_at: time };

export const Warning = z.object({
  kind: z.string(),
  problem: z.string(),
  cure: z.string(),
  destination: z.string().describe('For "virtual hosts", the host'),
  ...client,
  ...occurrences,
});
export const Warnings = z.object({ warnings: z.array(Warning), total: count });

export const Feature = z.object({
  kind: z.string(),
  name: z.string(),
  outcome: z.enum(["ignored", "refused", "defaulted"]),
  advice: z.string(),
  clients: z.array(z.object({ ...client, count })),
  ...occurrences,
});
const Verdict = z.object({
  summary: z.string(),
  profile: z
    .string()
    .nullable()
    .describe("The STOMPGATE_PROFILE that serves most of the features; null if none is needed"),
  settings: z.array(z.string()).describe("The settings that would do as well without a profile, if there are such"),
  unserved: z.array(z.string()).describe("The features that would still be ignored or refused"),
});
export const Features = z.object({ features: z.array(Feature), total: count, verdict: Verdict });

export const AuditRecord = z.object({ id: count, time, event: z.string(), fields: z.record(z.string(), scalar) });
export const AuditRecords = z.object({ events: z.array(AuditRecord), total: count });

export const Setting = z.object({
  variable: z.string(),
  flag: z.string(),
  about: z.string(),
  value: z.union([scalar, z.array(z.string())]).nullable(),
  is_default: z.boolean(),
});
export const Settings = z.object({ settings: z.array(Setting) });

export type Shape<T extends z.ZodType> = z.output<T>;
