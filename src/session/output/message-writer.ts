import type { Message } from "../../broker/message.ts";
import { headerLine } from "../../codec/dialect.ts";
import { NUL } from "../../codec/frame.ts";
import type { Link } from "../link.ts";
import type { Spelling } from "../spelling.ts";
import { FRAME_HEADERS } from "../tags.ts";
import { LARGE_BODY_BYTES, type Tracker } from "./outbox.ts";
import { MAX_DIGITS } from "./serial.ts";
import type { SharedHead } from "./shared-head.ts";

const utf8 = new TextEncoder();

/** Writes one subscription's MESSAGE frames straight into the outbox. An id is the session's id, a dash and a number. */
export class MessageWriter {
  readonly #link: Link;
  readonly #spelling: Spelling;
  readonly #sharedHead: SharedHead;
  readonly #reserved: ReadonlySet<string>;
  /** Up to the number in `message-id`. */
  readonly #opening: Uint8Array;
  /** Up to the number in `ack`. */
  readonly #ackOpening: Uint8Array | undefined;

  constructor(
    link: Link,
    subscriptionId: string | undefined,
    spelling: Spelling,
    withAck: boolean,
    reserved = FRAME_HEADERS,
  ) {
    const subscription = subscriptionId === undefined ? "" : headerLine("subscription", subscriptionId, link.version);
    this.#link = link;
    this.#spelling = spelling;
    this.#sharedHead = link.services.sharedHeads[link.version];
    this.#reserved = reserved;
    this.#opening = utf8.encode(`MESSAGE\n${subscription}message-id:${link.messageIdPrefix}`);
    this.#ackOpening = withAck ? utf8.encode(`\nack:${link.messageIdPrefix}`) : undefined;
  }

  /** Returns the number in the message's id. */
  write(message: Message, extraLines: string, tracker?: Tracker): number {
    const { outbox, traffic, counters, messageSerial } = this.#link;
    const { body } = message;
    traffic.messagesOut++;
    messageSerial.advance();
    this.#sharedHead.encode(message, this.#spelling, extraLines, this.#reserved);
    const shared = this.#sharedHead.bytes;
    counters.omittedTags += this.#sharedHead.omitted;
    counters.operations.deliver.success++;

    const borrows = body.length >= LARGE_BODY_BYTES && outbox.splitsFrames;
    const headBytes = this.#opening.length + (this.#ackOpening?.length ?? 0) + 2 * MAX_DIGITS + shared.length;
    let chunk = outbox.reserve(borrows ? headBytes : headBytes + body.length + 1);
    let at = messageSerial.writeAfter(this.#opening, chunk.bytes, chunk.used);
    if (this.#ackOpening) at = messageSerial.writeAfter(this.#ackOpening, chunk.bytes, at);
    chunk.bytes.set(shared, at);
    at += shared.length;
    if (borrows) {
      outbox.borrowBody(chunk, at, body);
      chunk = outbox.reserve(1);
      at = chunk.used;
    } else {
      chunk.bytes.set(body, at);
      at += body.length;
    }
    chunk.bytes[at] = NUL;
    outbox.commit(chunk, at + 1, tracker);
    return traffic.messagesOut;
  }
}
