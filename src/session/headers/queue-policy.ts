import { DEFAULT_PRIORITY, LATEST_TIME, type QueuePolicy } from "../../broker/message.ts";
import { DEDUP_ID, orderingOf, PRIORITY } from "../../broker/queues/header-names.ts";
import type { QueueSettings } from "../../broker/queues/rules.ts";
import type { Headers } from "../../codec/frame.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import { ProtocolError } from "../errors.ts";
import type { Behaviours } from "../profiles.ts";
import { wholeNumberHeader } from "./values.ts";

/** The headers that `policyOf` reads and consumers do not get. The vocabulary watches its other headers. */
export const RESERVED_POLICY_HEADERS = [DEDUP_ID];

interface ScheduleHeader {
  readonly sets: "deliverAt" | "expiresAt";
  /** If true, the value is milliseconds from now. If false, it is a Unix time in milliseconds, where 0 means none. */
  readonly relative: boolean;
  /** An application may use this name for its own data, so the header acts only with STOMPGATE_FOREIGN_HEADERS. */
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

/** Picks, from a SEND's header names, those that delay a queue message or make it expire. */
export function scheduleHeadersIn(names: readonly string[], ambiguousToo: boolean): string[] {
  return names.filter((name) => {
    const header = SCHEDULE_HEADERS.get(name);
    return header && (ambiguousToo || !header.ambiguous);
  });
}

/** A quick test of whether `policyOf` could find anything, which spares most SENDs that call. */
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
    // ActiveMQ and RabbitMQ accept priorities over 9. Many clients send the default priority with every message, so the
    // default counts as asking for none.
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
    // RabbitMQ negates `x-delay` on delivery, and a consumer may forward that header. A negative value means no delay.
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
