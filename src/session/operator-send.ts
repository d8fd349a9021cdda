// A message from the management API is encoded as a SEND and read by the session's own code, so that its headers mean
// the same as a STOMP client's.
import { unrestricted } from "../access/policy/policy.ts";
import type { Send } from "../broker/broker.ts";
import { isOwn } from "../broker/channel.ts";
import type { Message, Pattern } from "../broker/message.ts";
import { DEDUP_ID } from "../broker/queues/header-names.ts";
import { encodeFrame } from "../codec/encoder.ts";
import { NO_BODY } from "../codec/frame.ts";
import { FrameParser } from "../codec/parser/parser.ts";
import type { RawFrame } from "../codec/parser/raw-frame.ts";
import { ConnectedClient } from "./client.ts";
import { defaultPatternOf, messageOf, outgoingOf, type Sender } from "./commands/send.ts";
import {
  type Destination,
  exceedsBytes,
  MAX_DESTINATION_BYTES,
  namesTemporary,
  parseDestinations,
} from "./destinations/destination.ts";
import { PREFIXES } from "./destinations/prefixes.ts";
import { explain, ProtocolError } from "./errors.ts";
import { SCHEDULE_HEADERS, scheduleHeadersIn } from "./headers/queue-policy.ts";
import type { SessionServices } from "./services.ts";

const OPERATOR = { id: "", clientId: "operator", givenId: "", remoteAddress: "" };
/** Generous, because escapes lengthen the headers. The caller has already checked their unescaped size. */
const MAX_HEAD_BYTES = 32 * 1024;

export class OperatorSend {
  /** Warnings for the operator, such as a header that had no effect. */
  readonly notes: string[] = [];
  readonly #sender: Sender;
  readonly #frame: RawFrame;
  readonly #watched: readonly string[];

  constructor(services: SessionServices, headers: ReadonlyMap<string, string>, body: Uint8Array) {
    const parser = new FrameParser(
      { version: "1.2", maxHeadBytes: MAX_HEAD_BYTES },
      services.vocabulary,
      (frame) => frame,
    );
    const [frame] = parser.push(encodeFrame({ command: "SEND", headers, body: NO_BODY }, "1.2"));
    if (!frame) throw explain(parser.failure, services.telemetry.log, OPERATOR.clientId);
    frame.body = body;
    this.#frame = frame;
    this.#watched = frame.watchedNames(services.headerNames);
    this.#sender = { services, client: new ConnectedClient(OPERATOR, "1.2", unrestricted({ identity: "" }), services) };
  }

  destinationsIn(text: string, maxBytes: number): Destination[] {
    const { settings } = this.#sender.services;
    const purpose = { subscribing: false, defaultPattern: defaultPatternOf(this.#frame, settings), maxBytes };
    const destinations = parseDestinations(text, settings, purpose);
    if (destinations.some(({ isLocal, pattern }) => isLocal || pattern === "reply"))
      throw new ProtocolError(
        "invalid destination",
        "That destination belongs to one STOMP connection, and only that one can name it",
      );
    this.#noteLength(text);
    return destinations;
  }

  destinationFor(pattern: Pattern, channel: string): Destination {
    const [prefix] = PREFIXES[pattern];
    if (!isOwn(channel)) this.#noteLength(prefix + channel);
    return { pattern, channel, text: prefix + channel, prefix, space: "", isLocal: false };
  }

  messageTo(destination: Destination): Message {
    const frame = this.#frame;
    if (frame.find("transaction"))
      throw new ProtocolError("invalid header", "A transaction belongs to a STOMP connection; remove that header");
    if (this.#sender.services.settings.temporaryQueues && namesTemporary(frame.get("reply-to")))
      throw new ProtocolError(
        "invalid header",
        "A temporary reply-to belongs to a STOMP connection; name an ordinary queue",
      );
    return messageOf(frame, destination, this.#sender);
  }

  /** Returns the message with the delay, expiry, priority and group that the headers ask for. */
  outgoing(pattern: Send["pattern"], message: Message): Send {
    const send = outgoingOf(pattern, message, this.#frame, this.#watched, this.#sender);
    const acting = send.policy ? scheduleHeadersIn(this.#watched, this.#sender.services.settings.foreignHeaders) : [];
    for (const name of this.#watched) {
      if (!SCHEDULE_HEADERS.has(name) || acting.includes(name)) continue;
      this.notes.push(`The header ${name} was passed on, and has no effect on ${message.channel}.`);
    }
    return send.policy?.dedupId === undefined
      ? send
      : { ...send, message: { ...message, tags: message.tags.without([DEDUP_ID]) } };
  }

  #noteLength(destination: string): void {
    if (exceedsBytes(destination, MAX_DESTINATION_BYTES))
      this.notes.push(
        `STOMP clients cannot reach this name: their destinations end at ${MAX_DESTINATION_BYTES} bytes.`,
      );
  }
}
