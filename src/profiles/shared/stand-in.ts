// What the three brokers that we stand in for have in common.

import type { Clock } from "../../broker/clock.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import type { ConnectDraft } from "../reading/connect.ts";
import type { SendDraft } from "../reading/send.ts";
import { HeaderValue } from "../reading/value.ts";
import { acts, type Definition, type HeaderRow, habit } from "../table.ts";
import type { SendRow } from "./policy.ts";

const KIB = 1024;
const utf8 = new TextEncoder();

/** The largest prefetch that AMQP can state, which stands for no limit. */
export const MOST_PREFETCH = 65_535;

export const STAND_IN = {
  defaults: {
    transactions: true,
    selectors: true,
    temporaryQueues: true,
    looseNames: true,
    foreignHeaders: undefined,
    echoDestination: true,
    defaultPattern: "queues",
    heartbeatMs: 1000,
    queueAckTimeoutSeconds: 0,
  },
  limits: {
    headers: 1000,
    headBytes: 128 * KIB,
    destinationBytes: 2 * KIB,
    tags: 1000,
    tagBytes: 128 * KIB,
    countsWaitingEvents: false,
  },
  followsHeartBeats: true,
} as const satisfies Partial<Definition>;

export const STAND_IN_HABITS = [
  habit("fast heart-beats", "Heart-beats follow the client's interval, down to 1 s."),
  habit("dropped events", "Up to 16 MiB of events wait for a reader that has stalled."),
  habit("line feed in a header", "A STOMP 1.1 subscriber gets a header that holds a line feed."),
];

export const REQUEST_ID: HeaderRow<ConnectDraft> = acts(
  "request-id",
  ["1"],
  "CONNECTED repeats it as `response-id`.",
  (value, draft) => {
    draft.connected.set("response-id", value.text);
  },
);

/** Classic and Artemis take a field's JMS name too. That wins over the STOMP name, under which consumers get the value. */
export function jmsName(name: string, examples: string[], plain: string, row?: SendRow): SendRow {
  const read = ({ text }: HeaderValue, send: SendDraft): void => {
    send.rewrite(name);
    send.rewrite(plain, text);
    row?.read?.(new HeaderValue(name, text), send);
  };
  const { sets, setting } = row ?? {};
  return acts(name, examples, `The same as \`${plain}\`.`, read, { sets, setting });
}

/** Supplies the headers that a broker puts on every message, where a SEND lacks them. `timestamp` is always one. */
export class Stamps {
  readonly #names: readonly string[];
  readonly #lines: readonly string[];
  #date = 0;
  /** The encoded lines for the current millisecond, indexed by a bit mask of the missing headers. */
  #encoded: (Uint8Array | undefined)[] = [];

  /** The names must be in the profile's table. */
  constructor(usual: Readonly<Record<string, string | number>>) {
    this.#names = [...Object.keys(usual), "timestamp"];
    this.#lines = Object.entries(usual).map(([name, value]) => `${name}:${value}\n`);
  }

  missingFrom(frame: RawFrame, clock: Clock): Uint8Array {
    const date = clock.now();
    if (date !== this.#date) [this.#date, this.#encoded] = [date, []];
    let missing = (1 << this.#names.length) - 1;
    for (let header = frame.noted; header; header = header.next) {
      const index = header.term.isReserved ? -1 : this.#names.indexOf(header.term.name);
      if (index >= 0) missing &= ~(1 << index);
    }
    this.#encoded[missing] ??= utf8.encode(
      [...this.#lines, `timestamp:${date}\n`].filter((_, bit) => missing & (1 << bit)).join(""),
    );
    return this.#encoded[missing] as Uint8Array;
  }
}

/** No subscriber gets an event that had expired before it was sent. */
export function dropIfExpired(send: SendDraft): void {
  if ((send.policy?.expiresAt ?? Number.POSITIVE_INFINITY) > send.now) return;
  send.destinations = send.destinations.filter(({ pattern }) => pattern !== "events");
}
