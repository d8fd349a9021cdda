// Rows by which a SEND delays its message, makes it expire, or gives it a place in a queue's order.

import { LATEST_TIME } from "../../broker/message.ts";
import { checkedKey } from "../../broker/queues/header-names.ts";
import type { SendDraft } from "../reading/send.ts";
import type { HeaderValue } from "../reading/value.ts";
import { ALWAYS, acts, type HeaderRow } from "../table.ts";

export type SendRow = HeaderRow<SendDraft>;

const MILLISECONDS = "a whole number of milliseconds";
const UNIX_TIME = "a Unix time in milliseconds, or 0";

/** Whether the message may wait in a queue, as an event does in a durable subscription. If not, reports the header. */
export function waitsInQueues(value: HeaderValue, send: SendDraft): boolean {
  const { broker } = send.profile;
  const waits = send.destinations.some(
    ({ pattern, channel }) =>
      pattern === "queues" || (pattern === "events" && broker.declarations.countBindings(channel) > 0),
  );
  if (!waits) send.ignore(value);
  return waits;
}

export function keyOf({ name, text }: HeaderValue): string | undefined {
  return checkedKey(name, text);
}

/** Of several delays the longest holds. */
export function delayUntil(time: number, { now, asks }: SendDraft): void {
  if (time > (asks.deliverAt ?? now)) asks.deliverAt = Math.min(time, LATEST_TIME);
}

/** Of several expiry times the first holds. The store keeps a message whatever its expiry. */
function expireAt(time: number, value: HeaderValue, send: SendDraft): void {
  const { asks, destinations } = send;
  if (destinations[0]?.pattern === "store") send.ignore(value);
  asks.expiresAt = Math.min(time, asks.expiresAt ?? LATEST_TIME);
}

/** Consumers often send a message on with all its headers. So they do not get this one, or the delay would start again. */
export function delay(name: string, more?: Partial<SendRow>): SendRow {
  const read = (value: HeaderValue, send: SendDraft): void => {
    delayUntil(send.now + value.whole(MILLISECONDS), send);
    send.rewrite(name);
  };
  const about = "[Delays](queues.md#delay-and-expiry) the message for this many ms. Consumers do not get the header.";
  return acts(name, ["300", "0"], about, read, { sets: "deliverAt", ...more });
}

/** RabbitMQ's plug-in for delays marks a spent one in the same way. */
export const X_DELAY = delay("x-delay", {
  about:
    "[Delays](queues.md#delay-and-expiry) the message for this many ms. Consumers get the value negated, which means no delay.",
  asks: /^[1-9]/,
  read(value, send) {
    const delayMs = /^-\d+$/.test(value.text) ? 0 : value.whole(MILLISECONDS);
    if (delayMs === 0) return;
    delayUntil(send.now + delayMs, send);
    send.rewrite(value.name, `-${delayMs}`);
  },
});

export const SCHEDULED_TIME: SendRow = acts(
  "AMQ_SCHEDULED_TIME",
  ["1", "0"],
  "[Delays](queues.md#delay-and-expiry) the message until this time, in Unix ms.",
  (value, send) => delayUntil(value.whole(UNIX_TIME), send),
  { sets: "deliverAt" },
);

export const EXPIRES: SendRow = acts(
  "expires",
  ["0", "1", "4102444800000"],
  "The message [expires](queues.md#delay-and-expiry) at this time, in Unix ms. 0 is never.",
  (value, send) => {
    const time = value.whole(UNIX_TIME);
    if (time > 0) expireAt(time, value, send);
  },
  { sets: "expiresAt", setting: "foreignHeaders" },
);

export const EXPIRATION: SendRow = acts(
  "expiration",
  ["0", "100", "600000"],
  "The message [expires](queues.md#delay-and-expiry) after this many ms. With 0, only a consumer that is waiting gets it.",
  (value, send) => {
    const lifeMs = value.whole(MILLISECONDS);
    if (lifeMs === 0) send.asks.nowOrNever = true;
    else expireAt(send.now + lifeMs, value, send);
  },
  { sets: "expiresAt", setting: "foreignHeaders", asks: ALWAYS },
);

/** What STOMPGATE_FOREIGN_HEADERS=true adds. An application may use these names for its own data. */
export const AMBIGUOUS: readonly SendRow[] = [delay("delay", { setting: "foreignHeaders" }), EXPIRATION, EXPIRES];

/** A profile's rows, and those of `AMBIGUOUS` that they lack if the operator has asked for them. */
export function withAmbiguous(isAsked: boolean | undefined, rows: readonly SendRow[]): readonly SendRow[] {
  return isAsked ? [...rows, ...AMBIGUOUS.filter(({ name }) => !rows.some((row) => row.name === name))] : rows;
}

/** Another name for our own header, which wins if the frame has both. */
export function spelling(name: string, sets: "group" | "dedupId", about: string): SendRow {
  const read = (value: HeaderValue, send: SendDraft): void => {
    if (value.text !== "") send.asks[sets] ??= keyOf(value);
  };
  return acts(name, ["g", "h"], about, read, { sets });
}
