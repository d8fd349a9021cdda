import type { Confirmation } from "../../broker/confirmation.ts";
import { detached, type Request, type Response, sizeOf } from "../../broker/message.ts";
import { Alarm } from "../../broker/primitives/timers.ts";
import type { Header } from "../../codec/encoder.ts";
import type { SendCommand } from "../../profiles/commands.ts";
import type { Destination } from "../../profiles/names/destination.ts";
import { PREFIXES } from "../../profiles/names/prefixes.ts";
import { DEADLINE_HEADER } from "../../profiles/reading/tags.ts";
import { ProtocolError } from "../../profiles/refusals.ts";
import type { SessionContext } from "../context.ts";

/** With this many requests unanswered, the oldest is forgotten, and an answer to it is dropped. */
const MAX_UNANSWERED = 65_536;
/** Roughly the memory for one unanswered request, besides its `replyTo`. */
const UNANSWERED_BYTES = 128;
/** Roughly the memory for an answer in flight, besides its content. */
const CALL_BYTES = 2048;
const SWEEP_MS = 5000;

interface OpenRequest {
  /** The back end's own address, which the client never sees. */
  readonly replyTo: string;
  /** The deadline for the answer, on `clock.elapsed()`. */
  readonly dueAt: number;
}

/** The commands and queries that a responder has been given. It can still answer them after it has unsubscribed. */
export class Responses {
  readonly #context: SessionContext;
  /** Keyed by the number at the end of the request's `reply-to`, oldest first. */
  readonly #unanswered = new Map<number, OpenRequest>();
  readonly #sweep: Alarm;
  readonly #namePrefix: string;
  #lastNumber = 0;

  constructor(context: SessionContext) {
    this.#context = context;
    this.#namePrefix = `answer-${context.client.id}-`;
    this.#sweep = new Alarm(context.services.clock, () => this.#forgetOverdue());
  }

  /** Remembers a request, and returns the headers that tell the client where and by when to answer. */
  expect({ timeoutMs }: Request, replyTo: string): Header[] {
    const { services, memory } = this.#context;
    if (this.#unanswered.size >= MAX_UNANSWERED) this.#take(this.#unanswered.keys().next().value as number);
    this.#unanswered.set(++this.#lastNumber, { replyTo, dueAt: services.clock.elapsed() + timeoutMs });
    this.#sweep.setWithin(SWEEP_MS);
    memory.add(UNANSWERED_BYTES + replyTo.length);
    return [
      ["reply-to", `${PREFIXES.reply[0]}${this.#namePrefix}${this.#lastNumber}`],
      [DEADLINE_HEADER, String(Math.floor(services.clock.now() + timeoutMs))],
    ];
  }

  /** Checks a SEND to /reply/. `respond` passes the answer on, or drops and counts a late or repeated answer. */
  prepare(
    { channel }: Destination,
    { metadata, tags, body }: SendCommand,
    error: string | undefined,
  ): { respond(): Confirmation; bytes: number } {
    const { services, client } = this.#context;
    const { broker, clock } = services;
    const number = channel.startsWith(this.#namePrefix) ? Number(channel.slice(this.#namePrefix.length)) : 0;
    if (!(number >= 1 && number <= this.#lastNumber)) throw notAnAnswer();
    const response: Response = detached({
      executed: error === undefined,
      error: error ?? "",
      metadata,
      tags: client.stamped(tags),
      body,
    });
    const respond = (): Confirmation => {
      const request = this.#take(number);
      if (request && clock.elapsed() <= request.dueAt) return broker.respond(request.replyTo, response);
      broker.counters.undeliverable++;
      return undefined;
    };
    return { respond, bytes: CALL_BYTES + 2 * sizeOf(response) };
  }

  close(): void {
    this.#sweep.cancel();
  }

  #take(number: number): OpenRequest | undefined {
    const request = this.#unanswered.get(number);
    this.#unanswered.delete(number);
    if (request) this.#context.memory.add(-UNANSWERED_BYTES - request.replyTo.length);
    return request;
  }

  #forgetOverdue(): void {
    const now = this.#context.services.clock.elapsed();
    for (const [number, { dueAt }] of this.#unanswered) if (dueAt < now) this.#take(number);
    if (this.#unanswered.size > 0) this.#sweep.setWithin(SWEEP_MS);
  }
}

export function notAnAnswer(): ProtocolError {
  return new ProtocolError(
    "invalid destination",
    "A SEND to /reply/ answers a command or query, so it must name the reply-to of one that this connection was given. " +
      "To be given them, SUBSCRIBE with stompgate-responder:true.",
  );
}
