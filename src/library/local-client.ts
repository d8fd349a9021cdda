import { UNRESTRICTED } from "../access/policy/policy.ts";
import { FrameDecoder } from "../codec/decoder.ts";
import { encodeFrame } from "../codec/encoder.ts";
import { type Command, type Frame, NO_BODY } from "../codec/frame.ts";
import { CLIENT_LIMITS } from "../codec/parser/parser.ts";
import type { Refusal } from "../profiles/refusals.ts";
import type { ConnectionSlot } from "../session/lifecycle/connection-slot.ts";
import type { Sessions } from "../session/sessions.ts";
import { StreamConnection } from "./stream-connection.ts";

export type Body = string | Uint8Array;
export type HeaderValues = Readonly<Record<string, string | number | boolean | undefined>>;

/** The `message` of an ERROR frame, or why a command or query has failed. */
export type StompRefusal = Refusal | "timeout" | "request failed";

/** What an ERROR frame would have said. */
export class StompError extends Error {
  override readonly name = "StompError";
  readonly refusal: StompRefusal;

  constructor(refusal: StompRefusal, detail: string) {
    super(`${refusal}: ${detail}`);
    this.refusal = refusal;
  }
}

const APPLICATION = {
  transport: "local",
  remote: { host: "", port: 0 },
  principal: UNRESTRICTED,
} as const;
const BATCH_BYTES = 64 * 1024;
const utf8 = new TextEncoder();
const fromUtf8 = new TextDecoder("utf-8", { ignoreBOM: true });

/** `own` win over `given`, and come first. */
export function frameOf(
  command: Command,
  own: HeaderValues,
  given: HeaderValues = {},
  body: Body = NO_BODY,
): Uint8Array {
  if (typeof body !== "string" && !(body instanceof Uint8Array))
    throw new TypeError("a body must be a string or a Uint8Array");
  const headers = new Map<string, string>();
  for (const [name, value] of [...Object.entries(own), ...Object.entries(given)])
    if (value !== undefined && !headers.has(name)) headers.set(name, String(value));
  return encodeFrame({ command, headers, body: typeof body === "string" ? utf8.encode(body) : body }, "1.2");
}

export function textOf(body: Uint8Array): string {
  return fromUtf8.decode(body);
}

/**
 * A STOMP connection of the application's own, with no socket and no policy. Being a session like any other, it gives
 * headers the same meaning, takes its turn, and shows in the dashboard.
 */
export class LocalClient {
  /** Resolves when it has ended, with the reason if that was an ERROR. */
  readonly ended: Promise<StompError | undefined>;
  /** The receipt that the refused frame asked for. */
  refusedReceipt: string | undefined;
  readonly #slot: ConnectionSlot | undefined;
  readonly #unsent: Uint8Array[] = [];
  #nextUnsent = 0;
  #wakeReader: (() => void) | undefined;
  #isClosed = false;
  #error: StompError | undefined;

  /** No further frame comes until what `onFrame` returns has settled. */
  constructor(sessions: Sessions, onFrame: (frame: Frame) => Promise<void> | void) {
    const decoder = new FrameDecoder(CLIENT_LIMITS);
    const readable = new ReadableStream<Uint8Array>({ pull: (input) => this.#feed(input) }, { highWaterMark: 0 });
    const writable = new WritableStream<Uint8Array>({
      write: async (chunk) => {
        for (const frame of decoder.push(chunk))
          await (frame.command === "ERROR" ? this.#noteError(frame) : onFrame(frame));
      },
      close: () => this.close(),
    });
    const connection = new StreamConnection({ readable, writable }, APPLICATION);
    this.write(frameOf("CONNECT", { "accept-version": "1.2", "client-id": "application" }));
    this.#slot = sessions.admitOwn(connection.destroy);
    if (this.#slot) this.#slot.start(connection);
    else connection.destroy();
    this.ended = connection.ended.then(
      () =>
        this.#error ??
        (sessions.draining ? new StompError("server shutting down", "The server has been closed.") : undefined),
    );
  }

  /** How many of its SENDs the server has taken up. */
  get sendsTaken(): number {
    return this.#slot?.session?.traffic.messagesIn ?? 0;
  }

  write(frame: Uint8Array): void {
    if (!this.#isClosed) this.#unsent.push(frame);
    this.#wakeReader?.();
  }

  /** After what has been written. */
  close(): void {
    this.#isClosed = true;
    this.#wakeReader?.();
  }

  #noteError({ headers, body }: Frame): void {
    this.#error = new StompError(headers.get("message") as Refusal, textOf(body).trim());
    this.refusedReceipt = headers.get("receipt-id");
    this.#unsent.length = this.#nextUnsent = 0;
    this.close();
  }

  async #feed(input: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    const unsent = this.#unsent;
    while (unsent.length === 0 && !this.#isClosed) {
      await new Promise<void>((resolve) => {
        this.#wakeReader = resolve;
      });
    }
    if (unsent.length === 0) return input.close();
    const first = this.#nextUnsent;
    for (let bytes = 0; bytes < BATCH_BYTES && this.#nextUnsent < unsent.length; this.#nextUnsent++)
      bytes += (unsent[this.#nextUnsent] as Uint8Array).length;
    input.enqueue(Buffer.concat(unsent.slice(first, this.#nextUnsent)));
    if (2 * this.#nextUnsent < unsent.length) return;
    unsent.splice(0, this.#nextUnsent);
    this.#nextUnsent = 0;
  }
}
