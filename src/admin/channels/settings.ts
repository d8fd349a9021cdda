// The settings that apply to a channel, and what gave each.

import { offers } from "../../broker/capabilities.ts";
import { holdsDelayedEvents, localNameOf } from "../../broker/channel.ts";
import { isRequestPattern, type Pattern } from "../../broker/message.ts";
import { deadLetterChannelOf, holdsDeadLetters } from "../../broker/queues/dead-letters.ts";
import type { QueueSettings } from "../../broker/queues/settings.ts";
import { MAX_UNSETTLED } from "../../session/subscriptions/queue/subscription.ts";
import type { AdminOptions } from "../options.ts";
import type { ChannelSetting, Shape } from "../shapes/index.ts";

type ChannelSettingRow = Shape<typeof ChannelSetting>;

/** In the order shown, each with the server's setting that it falls back on. */
const QUEUE_FIELDS: Readonly<Partial<Record<keyof QueueSettings, string>>> = {
  maxDeliveries: "STOMPGATE_MAX_DELIVERIES",
  retryDelayMs: "",
  retryMaxDelayMs: "",
  ackTimeoutMs: "CONNECTORS_STOMP_QUEUE_ACK_TIMEOUT_SECONDS",
  prefetch: "STOMPGATE_PROFILE",
  ttlMs: "",
  onExpiry: "",
  maxLength: "",
  maxBytes: "",
  onOverflow: "",
  priority: "",
  singleConsumer: "",
  dedupWindowMs: "",
  deadLetterChannel: "",
};

/** Shown only where they are set. */
const RARE_FIELDS = ["deadLetterExchange", "deadLetterKey", "maxUnusedMs"] as const;

export function settingsOf(options: AdminOptions, pattern: Pattern, channel: string): ChannelSettingRow[] {
  const { broker, settings, settingsInForce } = options;
  const byServer = (name: string, value: ChannelSettingRow["value"], variable: string): ChannelSettingRow => {
    const isSet = settingsInForce.some((each) => each.variable === variable && !each.is_default);
    return { name, value, source: isSet ? "server" : "default", detail: variable };
  };
  if (pattern === "events" || holdsDelayedEvents(channel)) return [];
  if (isRequestPattern(pattern))
    return [byServer("timeoutMs", settings.rpcTimeoutSeconds * 1000, "CONNECTORS_STOMP_RPC_TIMEOUT_SECONDS")];
  if (pattern === "store") {
    const limits = [
      byServer("retentionHours", settings.storeRetentionHours || null, "STOMPGATE_STORE_RETENTION_HOURS"),
      byServer("maxBytes", settings.storeMaxBytes || null, "STOMPGATE_STORE_MAX_BYTES"),
    ];
    return offers(broker.capabilities, "local storage") ? limits : [];
  }
  const values: Partial<QueueSettings> = {
    ackTimeoutMs: settings.queueAckTimeoutSeconds * 1000,
    prefetch: options.services.profile.definition.prefetches?.usual ?? MAX_UNSETTLED,
    onExpiry: "discard",
    deadLetterChannel: deadLetterChannelOf(localNameOf(channel)),
    ...broker.queueRules.of(channel),
    // A dead letter is never dead-lettered again, so a dead-letter queue has neither of these settings.
    ...(holdsDeadLetters(channel) && { maxDeliveries: undefined, deadLetterChannel: undefined }),
  };
  const rare = RARE_FIELDS.filter((name) => values[name] !== undefined);
  return [...(Object.keys(QUEUE_FIELDS) as (keyof QueueSettings)[]), ...rare].map((name) => {
    const value = values[name] ?? null;
    const source = broker.queueRules.sourceOf(channel, name);
    if (value === null || !source) return byServer(name, value, (value !== null && QUEUE_FIELDS[name]) || "");
    if (source === "declaration") return { name, value, source, detail: "" };
    if (source === "definitions") return { name, value, source, detail: "STOMPGATE_DEFINITIONS_FILE" };
    return { name, value, source: "rule", detail: `Rule ${source.position}: ${source.queue}` };
  });
}
