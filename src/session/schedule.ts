import { LATEST_TIME, type QueuePolicy } from "../broker/message.ts";
import type { Headers } from "../codec/frame.ts";
import { wholeNumberHeader } from "./header-values.ts";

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

/** Of several delays the longest holds, and of several expiry times the first. */
export function policyFrom(headers: Pick<Headers, "get">, names: readonly string[], now: number): QueuePolicy {
  const policy: { deliverAt?: number; expiresAt?: number } = {};
  for (const name of names) {
    const { sets, relative } = SCHEDULE_HEADERS.get(name) as ScheduleHeader;
    const accepts = relative ? "a whole number of milliseconds" : "a Unix time in milliseconds, or 0";
    const value = wholeNumberHeader(headers, name, accepts) as number;
    if (!relative && value === 0) continue;
    const time = Math.min(relative ? now + value : value, LATEST_TIME);
    if (sets === "expiresAt") policy.expiresAt = Math.min(time, policy.expiresAt ?? time);
    else if (time > (policy.deliverAt ?? now)) policy.deliverAt = time;
  }
  return policy;
}
