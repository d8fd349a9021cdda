import { z } from "zod";
import { type FileSource, loadFile } from "../access/files.ts";
import { type Capabilities, requireRule } from "../broker/capabilities.ts";
import { channelProblem, DURABLE_PREFIX, HOST_PREFIX, hostCalled, isOwn, prefixOfHost } from "../broker/channel.ts";
import { holdsDeadLetters } from "../broker/queues/dead-letters.ts";
import type { QueueRule } from "../broker/queues/rules.ts";
import { hasLimit, type QueueSettings } from "../broker/queues/settings.ts";

const YEAR_MS = 365 * 24 * 3_600_000;

function wholeNumber(min: number, max = Number.MAX_SAFE_INTEGER): z.ZodType<number> {
  const range = max === Number.MAX_SAFE_INTEGER ? `${min} or more` : `from ${min} to ${max}`;
  return z.int().min(min).max(max).describe(`a whole number ${range}, without quotes`);
}

function oneOf<const T extends string>(...values: [T, ...T[]]): z.ZodType<T> {
  return z.enum(values).describe(values.map((value) => `"${value}"`).join(" or "));
}

const onOff = z.boolean().describe("true or false, without quotes");

const FIELDS: {
  readonly [Field in Exclude<
    keyof QueueSettings,
    | "deadLetterChannel"
    | "deadLetterExchange"
    | "deadLetterKey"
    | "maxUnusedMs"
    | "maxPriority"
    | "minPriority"
    | "capsExpiry"
    | "limitsOnlyWaiting"
    | "countsDeliveries"
  >]-?: z.ZodType<QueueSettings[Field]>;
} = {
  maxDeliveries: wholeNumber(1, 1_000_000),
  retryDelayMs: wholeNumber(0, YEAR_MS),
  retryMaxDelayMs: wholeNumber(0, YEAR_MS),
  ackTimeoutMs: wholeNumber(0, YEAR_MS),
  prefetch: wholeNumber(1, 10_000),
  ttlMs: wholeNumber(1, 100 * YEAR_MS),
  onExpiry: oneOf("discard", "dead-letter"),
  maxLength: wholeNumber(1),
  maxBytes: wholeNumber(1),
  onOverflow: oneOf("refuse", "dead-letter", "discard"),
  priority: onOff,
  singleConsumer: onOff,
  dedupWindowMs: wholeNumber(1, YEAR_MS),
};

/** A rule as it is written. */
export type QueueRuleInput = Partial<Pick<QueueSettings, keyof typeof FIELDS>> & {
  queue: string;
  vhost?: string;
  deadLetterQueue?: string;
};

/** The rules in the file, if there is one. The error names the file, the rule and the cause. */
export async function readQueuesFile(
  path: FileSource | undefined,
  capabilities: Capabilities,
  aliases: readonly string[] = [],
): Promise<QueueRule[]> {
  if (!path) return [];
  // Imported here, so that a server without such a file does not load the parser.
  const { parseEachRule, parseJson } = await import("../access/json.ts");
  return loadFile("STOMPGATE_QUEUES_FILE", path, (text) => {
    if (text.trim() === "") throw new Error("it is empty; write [] for no rules");
    return parseEachRule(parseJson(text, "it is not valid JSON"), (fields) => {
      const rule = parseRule(fields, aliases);
      requireRule(capabilities, rule);
      return rule;
    });
  });
}

function parseRule(
  { queue, vhost, deadLetterQueue, ...fields }: Record<string, unknown>,
  aliases: readonly string[],
): QueueRule {
  for (const [name, value] of Object.entries(fields)) {
    const schema = Object.hasOwn(FIELDS, name) ? FIELDS[name as keyof typeof FIELDS] : undefined;
    if (!schema)
      throw new Error(
        `${JSON.stringify(name)} is not one of queue, ${Object.keys(FIELDS).join(", ")}, deadLetterQueue, vhost`,
      );
    if (!schema.safeParse(value).success) throw new Error(`${name} must be ${schema.description}`);
  }
  if (typeof queue !== "string") throw new Error('it needs "queue", a name such as "orders.>"; ">" is every queue');
  const name = channelIn("queue", queue, true);
  if (vhost !== undefined && (typeof vhost !== "string" || vhost === ""))
    throw new Error("vhost must be a name in quotes");
  const dying = Object.keys(fields).find((field) => fields[field] === "dead-letter" || field === "maxDeliveries");
  if (dying && holdsDeadLetters(name)) throw new Error(`${dying}: a dead letter cannot become a dead letter again`);
  const deadLetterChannel =
    deadLetterQueue === undefined ? undefined : channelIn("deadLetterQueue", deadLetterQueue, false);
  if (deadLetterChannel && holdsDeadLetters(name))
    throw new Error("deadLetterQueue: a dead letter cannot become a dead letter again");
  if (
    deadLetterChannel &&
    (isOwn(deadLetterChannel) || deadLetterChannel.startsWith(HOST_PREFIX) || deadLetterChannel === name)
  )
    throw new Error("deadLetterQueue must be another ordinary queue");
  const rule: QueueRule = {
    ...fields,
    queue: name,
    ...(vhost && { host: prefixOfHost(hostCalled(vhost, aliases)) }),
    ...(deadLetterChannel && { deadLetterChannel }),
  };
  if (holdsDeadLetters(name) && (hasLimit(rule) || rule.onOverflow) && rule.onOverflow !== "discard")
    throw new Error('a dead letter is never refused, so this limit cannot hold without "onOverflow": "discard"');
  if (name.startsWith(DURABLE_PREFIX) && hasLimit(rule) && !rule.onOverflow)
    throw new Error(
      `a durable subscription's limit needs onOverflow: "discard" its oldest message, make that a "dead-letter", or "refuse" the topic's publishers`,
    );
  return rule;
}

function channelIn(field: string, written: unknown, wildcardsAllowed: boolean): string {
  if (typeof written !== "string") throw new Error(`${field} must be a name in quotes`);
  // Some editors save an accented letter as two characters, and clients send it as one.
  const name = written
    .normalize()
    .replace(/^\/(queues?\/)?/, "")
    .replaceAll("/", ".");
  const problem = channelProblem(name, wildcardsAllowed);
  if (problem) throw new Error(`${field} ${JSON.stringify(written)}: ${problem}`);
  return name;
}
