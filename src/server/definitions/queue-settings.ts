// What a queue's arguments and a policy's keys mean. An argument is a policy's key with `x-` before it.

import { type Capabilities, requireSetting } from "../../broker/capabilities.ts";
import { ANY_SEGMENTS, EMPTY_SEGMENT } from "../../broker/channel.ts";
import { channelOf } from "../../broker/channel-name.ts";
import { MAX_PRIORITY } from "../../broker/message.ts";
import type { QueueType } from "../../broker/queues/policies.ts";
import type { OpenSettings } from "../../broker/queues/settings.ts";
import type { AmqpTable } from "./shapes.ts";

/** Lists something that has no effect here. */
export type Note = (what: string) => void;

const NO_DELIVERY_LIMIT = 1_000_000;
const OVERFLOWS: Readonly<Record<string, "discard" | "refuse">> = {
  "drop-head": "discard",
  "reject-publish": "refuse",
  "reject-publish-dlx": "refuse",
};
const NAMING = {
  isLoose: true,
  wildcards: new Map([
    ["*", "*"],
    ["#", ANY_SEGMENTS],
  ]),
};

/** These are about replicas, memory and files, and change neither where a message goes nor when. */
const OF_THE_CLUSTER =
  /^(ha-.*|queue-(mode|version|master-locator|leader-locator)|max-in-memory-.*|target-group-size|(quorum-)?initial-(group|cluster)-size|dead-letter-strategy|max-age|stream-.*)$/;

/** RabbitMQ does not apply a policy to a queue whose type lacks any one of the policy's keys. */
const LACKS: Readonly<Record<QueueType, RegExp>> = {
  classic:
    /^(delivery-limit|dead-letter-strategy|max-in-memory-.*|target-group-size|max-age|stream-.*|initial-cluster-size)$/,
  quorum: /^(ha-.*|queue-mode|queue-master-locator|max-priority|max-age|stream-.*|initial-cluster-size)$/,
};

/** The channel that a STOMP client reaches a name or key by. It writes a slash as `%2F`. */
export function channelFor(name: string, use: "literal" | "filter" = "literal"): string {
  if (name === "") return EMPTY_SEGMENT;
  const { channel, problem } = channelOf(name.replaceAll("/", "%2F"), NAMING, use);
  if (problem) throw new Error(`${JSON.stringify(name)}: ${problem}`);
  return channel;
}

export function wholeNumber(value: unknown, least = 0): number {
  if (Number.isSafeInteger(value) && (value as number) >= least) return value as number;
  throw new Error(`it must be a whole number${least < 0 ? "" : ` from ${least}`}, without quotes`);
}

export function textOf(value: unknown): string {
  if (typeof value === "string") return value;
  throw new Error("it must be text in quotes");
}

function settingOf(key: string, value: unknown, note: Note): OpenSettings | undefined {
  switch (key) {
    case "message-ttl":
      return { ttlMs: wholeNumber(value) };
    case "max-length":
      return { maxLength: wholeNumber(value) };
    case "max-length-bytes":
      return { maxBytes: wholeNumber(value) };
    case "expires":
      return { maxUnusedMs: wholeNumber(value, 1) };
    case "consumer-timeout":
      return { ackTimeoutMs: wholeNumber(value) };
    case "delivery-limit":
      return {
        maxDeliveries: wholeNumber(value, Number.MIN_SAFE_INTEGER) + 1 > 0 ? (value as number) + 1 : NO_DELIVERY_LIMIT,
      };
    case "dead-letter-exchange":
      return { deadLetterExchange: textOf(value) };
    case "dead-letter-routing-key":
      return { deadLetterKey: channelFor(textOf(value)) };
    case "max-priority":
      return wholeNumber(value) > 0 ? { priority: true, maxPriority: Math.min(value as number, MAX_PRIORITY) } : {};
    case "single-active-consumer":
      if (typeof value !== "boolean") throw new Error("it must be true or false, without quotes");
      return value ? { singleConsumer: true } : {};
    case "overflow":
      if (!Object.hasOwn(OVERFLOWS, textOf(value)))
        throw new Error(`it must be ${Object.keys(OVERFLOWS).join(" or ")}`);
      if (value === "reject-publish-dlx") note("the dead letter of reject-publish-dlx (its sender is refused)");
      return { onOverflow: OVERFLOWS[value as string] };
    default:
      return undefined;
  }
}

/** Calls `read` for each entry of a table, and adds the key to what it throws. */
export function eachOf(table: AmqpTable, read: (key: string, value: unknown) => void): void {
  for (const [key, value] of Object.entries(table)) {
    try {
      read(key, value);
    } catch (cause) {
      throw new Error(`${key}: ${(cause as Error).message}`, { cause });
    }
  }
}

/** RabbitMQ passes over an argument that it does not know. A policy's unknown key is a plug-in's, which may move messages. */
export function settingsIn(
  table: AmqpTable,
  of: "arguments" | "policy",
  capabilities: Capabilities,
  note: Note,
): OpenSettings {
  const settings: OpenSettings = {};
  eachOf(table, (key, value) => {
    if (key === (of === "policy" ? "alternate-exchange" : "x-queue-type")) return;
    const set = settingOf(of === "policy" ? key : (/^x-(.*)/.exec(key)?.[1] ?? ""), value, note);
    for (const [field, each] of Object.entries(set ?? {})) requireSetting(capabilities, field, each);
    if (set) Object.assign(settings, set);
    else if (of === "arguments" || OF_THE_CLUSTER.test(key)) note(key);
    else
      throw new Error(
        key.startsWith("federation") ? "there is no federation here" : "this server does not have that key",
      );
  });
  return settings;
}

export function typesUnder(applyTo: string, definition: AmqpTable): QueueType[] {
  return (["classic", "quorum"] as const).filter(
    (type) =>
      ["all", "queues", `${type}_queues`].includes(applyTo) &&
      !Object.keys(definition).some((key) => LACKS[type].test(key)),
  );
}
