import { z } from "zod";
import { PATTERNS } from "../../broker/message.ts";
import { count, figure, scalar, through, time } from "./basics.ts";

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
  name: z.string().describe("Outside the default virtual host, it begins with the host and a colon"),
  vhost: z.string(),
  depth: figure,
  bytes: figure,
  delayed: figure,
  oldest_age_seconds: figure,
  first_sequence: figure,
  last_sequence: figure,
  through,
  paused: z.boolean().describe("A paused queue takes messages in and delivers none"),
  consumers: count,
  unsettled: count,
  sent: count,
  sent_bytes: count,
  delivered: count,
  expired: count,
  refused: count.describe("Messages that were turned away because the queue was full"),
  last_sent_at: time.nullable(),
  send_rate: z.number().nullable().describe("Messages a second; null for a channel that has only just appeared"),
  deliver_rate: z.number().nullable(),
  ...ChannelPurpose.shape,
});
export const Channels = z.object({ channels: z.array(Channel), total: count });

export const ChannelSetting = z.object({
  name: z.string(),
  value: scalar.nullable().describe("null is no limit, or none"),
  source: z.enum(["rule", "definitions", "declaration", "server", "default"]),
  detail: z.string().describe("The rule's position and `queue`, or the server's setting, or \"\""),
});
export const ChannelSettings = z.object({ settings: z.array(ChannelSetting) });
