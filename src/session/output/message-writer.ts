import type { ConnectionTraffic } from "../../broker/management/connections.ts";
import { LARGE_BODY_BYTES, type Message } from "../../broker/message.ts";
import { canCarry } from "../../codec/dialect.ts";
import type { Header } from "../../codec/encoder.ts";
import { NO_BODY } from "../../codec/frame.ts";
import type { Recipient } from "../../codec/header-lines.ts";
import { MessageEncoder, type Variation, writeBody } from "../../codec/message-encoder.ts";
import type { Counters } from "../../telemetry/telemetry.ts";
import type { Spelling } from "../destinations/spelling.ts";
import { METADATA_HEADER } from "../headers/vocabulary.ts";
import type { WriteTracker } from "./chunk.ts";
import type { Outbox } from "./outbox.ts";

export const NO_HEADERS: readonly Header[] = [];
const TEXT: Variation = { messageId: undefined, isText: true };

/** Where a connection's MESSAGE frames go. */
export interface MessageOutput extends Recipient {
  /** A message's id is this and its number on the connection. */
  readonly idPrefix: string;
  /** A message whose SEND had no `content-length` gets none. */
  readonly mirrorsContentLength: boolean;
  readonly outbox: Outbox;
  readonly traffic: ConnectionTraffic;
  readonly counters: Counters;
}

/** Puts one subscription's messages straight into the outbox. */
export class MessageWriter {
  lastNumber = 0;
  readonly #output: MessageOutput;
  readonly #restOfDestination: Spelling["rest"];
  readonly #encoder: MessageEncoder;

  constructor(
    output: MessageOutput,
    subscription: string | undefined,
    spelling: Spelling,
    withAck: boolean,
    fixed: readonly Header[],
  ) {
    const destination = spelling.start;
    this.#output = output;
    this.#restOfDestination = spelling.rest;
    this.#encoder = new MessageEncoder(output, {
      subscription,
      destination,
      idPrefix: output.idPrefix,
      withAck,
      fixed,
    });
  }

  /** `serverHeaders` are the server's headers for this delivery. Returns the number in the message's id. */
  write(message: Message, serverHeaders: readonly Header[], tracker?: WriteTracker, messageId?: string): number {
    const { metadata, tags, body } = message;
    const { outbox, traffic, counters, mirrorsContentLength } = this.#output;
    // An SDK's sender can claim anything.
    const isText = mirrorsContentLength && message.isText && (tags.escapeLevel !== "unchecked" || !body.includes(0));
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
    outbox.endFrame(chunk, writeBody(copied, chunk.bytes, at), tracker);
    return number;
  }

  #withMetadata(serverHeaders: readonly Header[], metadata: string): readonly Header[] {
    if (canCarry(METADATA_HEADER, metadata, this.#output.version))
      return [...serverHeaders, [METADATA_HEADER, metadata]];
    this.#output.noteOmitted();
    return serverHeaders;
  }
}
