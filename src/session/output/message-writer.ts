import { LARGE_BODY_BYTES, type Message } from "../../broker/message.ts";
import { canCarry } from "../../codec/dialect.ts";
import type { Header } from "../../codec/encoder.ts";
import { NO_BODY } from "../../codec/frame.ts";
import { MessageEncoder, type Variation, writeBody } from "../../codec/message-encoder.ts";
import type { Spelling } from "../../profiles/names/spelling.ts";
import { METADATA_HEADER } from "../../profiles/reading/tags.ts";
import type { SessionContext } from "../context.ts";
import type { WriteTracker } from "./chunk.ts";

export const NO_HEADERS: readonly Header[] = [];
const TEXT: Variation = { messageId: undefined, isText: true };

/** Puts one subscription's messages straight into the outbox. */
export class MessageWriter {
  lastNumber = 0;
  readonly #context: SessionContext;
  /** If true, a message whose SEND had no `content-length` gets none. */
  readonly #mirrorsContentLength: boolean;
  readonly #restOfDestination: Spelling["rest"];
  readonly #encoder: MessageEncoder;

  constructor(
    context: SessionContext,
    subscription: string | undefined,
    spelling: Spelling,
    withAck: boolean,
    fixed: readonly Header[],
  ) {
    const destination = spelling.start;
    this.#context = context;
    const { marksText } = context.services.profile.definition.messages;
    this.#mirrorsContentLength = marksText === true || marksText === context.version;
    this.#restOfDestination = spelling.rest;
    this.#encoder = new MessageEncoder(context, {
      subscription,
      destination,
      idPrefix: context.idPrefix,
      withAck,
      fixed,
    });
  }

  /** `serverHeaders` are the server's headers for this delivery. Returns the number in the message's id. */
  write(message: Message, serverHeaders: readonly Header[], tracker?: WriteTracker, messageId?: string): number {
    const { metadata, tags, body } = message;
    const { outbox, traffic, counters } = this.#context;
    // A body with a NUL needs `content-length`. Unchecked tags come from an SDK, which may call such a body text.
    const isText =
      this.#mirrorsContentLength && message.isText && (tags.escapeLevel !== "unchecked" || !body.includes(0));
    const variation = messageId === undefined ? (isText ? TEXT : undefined) : { messageId, isText };
    const encoder = this.#encoder;
    const number = ++traffic.messagesOut;
    this.lastNumber = number;
    const destinationRest = this.#restOfDestination(message);
    const headers = metadata === "" ? serverHeaders : this.#withMetadata(serverHeaders, metadata);
    const borrows = body.length >= LARGE_BODY_BYTES && outbox.splitsFrames;
    const copied = borrows ? NO_BODY : body;

    let chunk = outbox.reserve(encoder.maxHeadBytes(destinationRest, headers, tags, variation) + copied.length + 1);
    let at = encoder.writeHead(number, destinationRest, headers, tags, body.length, chunk.bytes, chunk.used, variation);
    if (borrows) {
      outbox.borrowBody(chunk, at, body);
      chunk = outbox.reserve(1);
      at = chunk.used;
    }
    counters.operations.deliver.success++;
    outbox.endFrame(chunk, writeBody(copied, chunk.bytes, at), copied, tracker);
    return number;
  }

  #withMetadata(serverHeaders: readonly Header[], metadata: string): readonly Header[] {
    if (canCarry(METADATA_HEADER, metadata, this.#context.version))
      return [...serverHeaders, [METADATA_HEADER, metadata]];
    this.#context.noteOmitted();
    return serverHeaders;
  }
}
