// RabbitMQ's queue arguments, which a SUBSCRIBE or a SEND may carry.
import type { Declaration } from "../../broker/queues/declarations.ts";
import type { QueueSettings } from "../../broker/queues/rules.ts";
import type { Headers } from "../../codec/frame.ts";
import type { ConnectedClient } from "../client.ts";
import { queueNamed } from "../destinations/destination.ts";
import { ProtocolError } from "../errors.ts";
import type { Behaviours } from "../profiles.ts";
import { booleanHeader, invalidHeader, wholeNumberHeader } from "./values.ts";

// biome-ignore format: a list of names
export const QUEUE_ARGUMENTS: readonly string[] = [
  "x-message-ttl", "x-expires", "x-max-length", "x-max-length-bytes", "x-overflow", "x-max-priority", "x-queue-type",
  "x-dead-letter-exchange", "x-dead-letter-routing-key", "x-delivery-limit", "x-single-active-consumer",
];

const OVERFLOWS = new Map<string, QueueSettings["onOverflow"]>([
  ["drop-head", "discard"],
  ["reject-publish", "refuse"],
  ["reject-publish-dlx", "refuse"],
]);

/** On RabbitMQ, `/amq/queue/` names a queue that was declared elsewhere, so queue arguments beside it are ignored. */
export function declaresNothing(headers: Pick<Headers, "get">): boolean {
  return headers.get("destination")?.startsWith("/amq/queue/") === true;
}

/** Returns `declaration` with the queue arguments in the headers applied, or the same object if there are none. */
export function withArguments(
  declaration: Declaration,
  headers: Pick<Headers, "get">,
  has: Behaviours,
  client: ConnectedClient,
): Declaration {
  if (!has.queueArguments || declaresNothing(headers)) return declaration;
  if (headers.get("x-queue-type") === "stream")
    throw new ProtocolError(
      "not supported",
      "There are no stream queues. Use /topic-store/, and subscribe with start-from.",
    );
  const number = (name: string, min: number): number | undefined =>
    wholeNumberHeader(headers, name, `a whole number from ${min}`, min);
  const [maxLength, maxBytes] = [number("x-max-length", 0), number("x-max-length-bytes", 0)];
  const overflow = headers.get("x-overflow") ?? ((maxLength ?? maxBytes) === undefined ? undefined : "drop-head");
  if (overflow !== undefined && !OVERFLOWS.has(overflow))
    throw invalidHeader("x-overflow", [...OVERFLOWS.keys()].join(" or "), overflow);
  const exchange = headers.get("x-dead-letter-exchange");
  const key = exchange === "" ? headers.get("x-dead-letter-routing-key") : undefined;
  const deadLetterChannel = key ? queueNamed(key, has) : undefined;
  if (key && deadLetterChannel) client.authorize("write", "queues", { channel: deadLetterChannel, text: key });
  const redeliveries = number("x-delivery-limit", 0);
  const asked: Partial<QueueSettings> = {
    ttlMs: number("x-message-ttl", 1),
    maxLength,
    maxBytes,
    onOverflow: overflow === "drop-head" && exchange !== undefined ? "dead-letter" : OVERFLOWS.get(overflow ?? ""),
    onExpiry: exchange === undefined ? undefined : "dead-letter",
    deadLetterChannel,
    maxDeliveries: redeliveries === undefined ? undefined : redeliveries + 1,
    singleConsumer:
      booleanHeader("x-single-active-consumer", headers.get("x-single-active-consumer"), false) || undefined,
  };
  const given = Object.entries(asked).filter(([, value]) => value !== undefined);
  const maxUnusedMs = number("x-expires", 1);
  const expiring = maxUnusedMs === undefined ? declaration : { ...declaration, maxUnusedMs };
  return given.length === 0
    ? expiring
    : { ...expiring, settings: { ...declaration.settings, ...Object.fromEntries(given) } };
}
