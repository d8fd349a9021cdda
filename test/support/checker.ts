// Judges a history of sends, deliveries and answers. Every message is unique, and its body follows from its name.
import assert from "node:assert/strict";

export const FAULTS = [
  "lost",
  "invented",
  "corrupted",
  "stuck",
  "outOfOrder",
  "resurrected",
  "unmarked",
  "torn",
] as const;
export type Fault = (typeof FAULTS)[number];

/** The header that names a message. */
export const NAME_HEADER = "checked";

export interface Value {
  readonly name: string;
  readonly destination: string;
  readonly producer: string;
  readonly index: number;
  readonly size: number;
  /** Its SEND got a RECEIPT. */
  confirmed: boolean;
  /** An ACK for it was written, so it may be gone. For a store, a full replay has shown it. */
  consumed: boolean;
  /** That ACK was timely and got a RECEIPT. */
  ackConfirmed: boolean;
  /** A gateway makes its dead letter by copying it, so a broken link can leave two. */
  copied?: boolean;
  /** It must not be delivered: its transaction has not been committed, or its subscription was not to collect it. */
  withheld?: boolean;
  /** Its queue has been asked to go, so it may be gone. */
  excused?: boolean;
  deliveries: number;
  lastSeenAt?: string;
  sequence?: number;
}

interface Received {
  readonly headers: Record<string, string>;
  readonly body: Buffer;
}

/** Any byte can occur, NUL and line ends too. */
export function bodyOf({ name, size }: Pick<Value, "name" | "size">) {
  let state = 0;
  for (const character of name) state = Math.imul(state, 31) + character.charCodeAt(0);
  const pattern = Buffer.alloc(Math.min(size, 251) || 1);
  for (let at = 0; at < pattern.length; at++) {
    state = Math.imul(state, 1664525) + 1013904223;
    pattern[at] = state >>> 24;
  }
  return Buffer.alloc(size, pattern);
}

export class Checker {
  readonly faults = Object.fromEntries(FAULTS.map((fault) => [fault, 0])) as Record<Fault, number>;
  readonly counts = { sent: 0, confirmed: 0, delivered: 0, duplicates: 0, acksConfirmed: 0 };
  readonly examples: string[] = [];
  readonly #values = new Map<string, Value>();
  /** What each sent, and what it acknowledged, with how often that had been delivered by then. */
  readonly #commits: { sent: Value[]; taken: [Value, number][] }[] = [];
  readonly #marksRedeliveries: boolean;

  /** KubeMQ puts messages back without marking them, so on it a queue's order and marks cannot be judged. */
  constructor(marksRedeliveries = true) {
    this.#marksRedeliveries = marksRedeliveries;
  }

  /** Call before the SEND is written. One `producer` is one connection's run of messages to one destination. */
  send(producer: string, destination: string, size: number) {
    const index = ++this.counts.sent;
    const name = `${producer}.${index}`;
    const value: Value = {
      name,
      destination,
      producer,
      index,
      size,
      confirmed: false,
      consumed: false,
      ackConfirmed: false,
      deliveries: 0,
    };
    this.#values.set(name, value);
    return value;
  }

  confirm(value: Value) {
    value.confirmed = true;
    this.counts.confirmed++;
  }

  confirmAck(value: Value) {
    value.ackConfirmed = true;
    this.counts.acksConfirmed++;
  }

  /** Call before a COMMIT is written. */
  commit(sent: Value[], taken: Value[]) {
    this.#commits.push({ sent, taken: taken.map((value) => [value, value.deliveries]) });
  }

  /** One subscription's view. With `replaysAll` it is a store subscription from the first message. */
  reader(replaysAll = false) {
    const newest = new Map<string, number>();
    let lastSequence = 0;
    return (message: Received) => {
      const value = this.#identify(message);
      if (!value) return undefined;
      const { destination, redelivered, "kubemq-sequence": sequenceText } = message.headers;
      const isQueue = destination.startsWith("/queue/");
      // A message can become a dead letter unseen, by overflow.
      const isFirst =
        value.lastSeenAt === undefined && redelivered !== "true" && !destination.startsWith("/queue/dlq/");
      const isFresh = !isQueue || (this.#marksRedeliveries && isFirst);
      if (isFresh && value.index <= (newest.get(value.producer) ?? 0)) this.#note("outOfOrder", value.name);
      else if (isFresh) newest.set(value.producer, value.index);

      if (isQueue && value.ackConfirmed && !value.copied) this.#note("resurrected", value.name);
      if (isQueue && value.lastSeenAt === destination) {
        this.counts.duplicates++;
        if (this.#marksRedeliveries && redelivered !== "true") this.#note("unmarked", value.name);
      }
      value.lastSeenAt = destination;

      if (sequenceText === undefined) return value;
      const sequence = Number(sequenceText);
      value.sequence ??= sequence;
      if (value.sequence !== sequence) this.#note("corrupted", `${value.name}, once number ${value.sequence}`);
      if (lastSequence > 0 && sequence > lastSequence + 1) this.#note("lost", `the one after number ${lastSequence}`);
      lastSequence = sequence;
      value.consumed ||= replaysAll;
      return value;
    };
  }

  /** Confirmed, and not consumed yet. */
  owed() {
    return [...this.#values.values()].filter(
      ({ confirmed, consumed, excused, destination }) =>
        confirmed && !consumed && !excused && !destination.startsWith("/topic/"),
    );
  }

  /** Call once, after healing and draining. `stillQueued` is what the server keeps but would not deliver. */
  finish(stillQueued: number) {
    const owed = this.owed();
    for (let at = 0; at < Math.max(owed.length, stillQueued); at++)
      this.#note(at < stillQueued ? "stuck" : "lost", owed[at]?.name ?? "a message");
    for (const { sent, taken } of this.#commits) {
      const done = [
        ...sent.filter(({ excused }) => !excused).map(({ deliveries }) => deliveries > 0),
        ...taken.filter(([{ excused }]) => !excused).map(([{ deliveries }, before]) => deliveries === before),
      ];
      if (new Set(done).size > 1) this.#note("torn", `the transaction of ${(sent[0] ?? taken[0][0]).name}`);
    }
  }

  /** Fails on any fault that is not `allowed`, and on a history too empty to prove anything. */
  assertClean(allowed: Fault[] = []) {
    const found = FAULTS.filter((fault) => this.faults[fault] > 0 && !allowed.includes(fault));
    assert.deepEqual(found, [], `${this}\n${this.examples.join("\n")}`);
    assert.ok(this.counts.confirmed > 0 && this.counts.delivered > 0, `nothing happened: ${this}`);
  }

  toString() {
    return Object.entries({ ...this.counts, ...this.faults })
      .map(([name, count]) => `${name} ${count}`)
      .join(", ");
  }

  #identify({ headers, body }: Received) {
    this.counts.delivered++;
    const value = this.#values.get(headers[NAME_HEADER]);
    if (!value || headers.destination.replace("/queue/dlq/", "/queue/") !== value.destination) {
      this.#note("invented", `${headers[NAME_HEADER]} at ${headers.destination}`);
      return undefined;
    }
    value.deliveries++;
    if (value.withheld && !headers.destination.startsWith("/queue/dlq/")) this.#note("invented", value.name);
    if (!body.equals(bodyOf(value))) this.#note("corrupted", value.name);
    return value;
  }

  #note(fault: Fault, what: string) {
    if (this.faults[fault]++ < 3) this.examples.push(`${fault}: ${what}`);
  }
}
