import { DEFAULT_PRIORITY, LATEST_TIME, type QueuePolicy } from "../../broker/message.ts";
import { DEDUP_ID, orderingOf, PRIORITY } from "../../broker/queues/header-names.ts";
import type { QueueSettings } from "../../broker/queues/rules.ts";
import type { Headers } from "../../codec/frame.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import { ProtocolError } from "../errors.ts";
import type { Behaviours } from "../profiles.ts";
import { wholeNumberHeader } from "./values.ts";

/** The headers that `policyOf` reads and that are not passed on. The rest are watched. */
export const RESERVED_POLICY_HEADERS = [DEDUP_ID];

interface ScheduleHeader {
  readonly sets: "deliverAt" | "expiresAt";
  /** Milliseconds from now, or else a Unix time in milliseconds, where 0 means none. */
  readonly relative: boolean;
  /** The name could be an application's own, and misreading it would discard a message. */
  readonly ambiguous: boolean;
}

export const SCHEDULE_HEADERS: ReadonlyMap<string, ScheduleHeader> = new Map([
  ["x-delay", { sets: "deliverAt", relative: true, ambiguous: false }],
  ["AMQ_SCHEDULED_DELAY", { sets: "deliverAt", relative: true, ambiguous: false }],
  ["AMQ_SCHEDULED_TIME", { sets: "deliverAt", relative: false, ambiguous: false }],
  ["delay", { sets: "deliverAt", relative: true, ambiguous: true }],
  ["expiration", { sets: "expiresAt", relative: true, ambiguous: true }],
  ["expires", { sets: "expiresAt", relative: false, ambiguous: true }],
]);

/** Those of a queue SEND's header names that delay it or make it expire. */
export function scheduleHeadersIn(names: readonly string[], ambiguousToo: boolean): string[] {
  return names.filter((name) => {
    const header = SCHEDULE_HEADERS.get(name);
    return header && (ambiguousToo || !header.ambiguous);
  });
}

/** Whether `policyOf` could find anything. Most SENDs are spared it. */
export function mayAskForPolicy(frame: RawFrame, watched: readonly string[]): boolean {
  if (watched.length > 0) return true;
  for (const name of RESERVED_POLICY_HEADERS) if (frame.find(name)) return true;
  return false;
}

/** What a SEND asks of the queues that keep it. `names` are its watched headers. */
export function policyOf(
  frame: RawFrame,
  names: readonly string[],
  has: Behaviours,
  queue: QueueSettings,
  now: number,
): QueuePolicy | undefined {
  const inAnySpelling = (ours: string): string | undefined => {
    const other = frame.find(ours) ? undefined : names.find((name) => has.headerSpellings.get(name) === ours);
    if (other === undefined) return frame.get(ours);
    if (ours !== PRIORITY) return frame.get(other) || undefined;
    // Those brokers take higher numbers too. Many clients send the default with every message.
    const priority = Math.min(wholeNumberHeader(frame, other, "a whole number") as number, 9);
    return priority === DEFAULT_PRIORITY ? undefined : String(priority);
  };
  const ordering = orderingOf(inAnySpelling, { priority: queue.priority && !has.headerSpellings.has("priority") });
  const schedule = scheduleHeadersIn(names, has.foreignHeaders);
  return schedule.length === 0 ? ordering : { ...ordering, ...scheduleOf(frame, schedule, now) };
}

/** Of several delays the longest holds, and of several expiry times the first. */
function scheduleOf(headers: Pick<Headers, "get">, names: readonly string[], now: number): QueuePolicy {
  const policy: { deliverAt?: number; expiresAt?: number; nowOrNever?: boolean } = {};
  for (const name of names) {
    const { sets, relative } = SCHEDULE_HEADERS.get(name) as ScheduleHeader;
    // RabbitMQ negates it on delivery, and takes a message that is sent on with it as one with no delay.
    if (name === "x-delay" && /^-\d+$/.test(headers.get(name) ?? "")) continue;
    const accepts = relative ? "a whole number of milliseconds" : "a Unix time in milliseconds, or 0";
    const value = wholeNumberHeader(headers, name, accepts) as number;
    const time = Math.min(relative ? now + value : value, LATEST_TIME);
    if (value === 0) policy.nowOrNever ||= name === "expiration";
    else if (sets === "expiresAt") policy.expiresAt = Math.min(time, policy.expiresAt ?? time);
    else if (time > (policy.deliverAt ?? now)) policy.deliverAt = time;
  }
  const { deliverAt, expiresAt = LATEST_TIME + 1, nowOrNever } = policy;
  if (deliverAt === undefined || (deliverAt < expiresAt && !nowOrNever)) return policy;
  throw new ProtocolError(
    "invalid header",
    `With ${names.join(" and ")}, the message would expire before its delay is over. Both count from the SEND.`,
  );
}
