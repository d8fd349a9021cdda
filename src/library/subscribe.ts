// What the application receives: a subscription's messages, and the reply to a request.

import { setImmediate } from "node:timers/promises";
import { defer } from "../broker/confirmation.ts";
import { isRequestPattern } from "../broker/message.ts";
import type { Frame } from "../codec/frame.ts";
import { DEADLINE_HEADER } from "../profiles/reading/tags.ts";
import type { Sessions } from "../session/sessions.ts";
import { type Body, frameOf, type HeaderValues, LocalClient, StompError, textOf } from "./local-client.ts";

export interface ReceivedMessage {
  readonly destination: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Uint8Array;
  /** The body as UTF-8. */
  readonly text: string;
}

/** For a command or query, what it returns is the answer's body, if that is text or bytes. */
export type MessageHandler = (message: ReceivedMessage) => unknown;

export interface LocalSubscription extends Disposable {
  /** Takes no more messages. A queue's that is already on its way is still handled. */
  unsubscribe(): void;
  /** Resolves once it has ended: with the reason, unless that was `unsubscribe`. */
  readonly closed: Promise<StompError | undefined>;
}

const MAX_REASON_LENGTH = 512;
const INBOX = "/reply/application";
const DRAIN = frameOf("UNSUBSCRIBE", { id: "0", "stompgate-drain": true, receipt: "drained" });
const DISCONNECT = frameOf("DISCONNECT", {});

export async function subscribe(
  sessions: Sessions,
  maxAnswerBytes: number,
  destination: string,
  handler: MessageHandler,
  headers: HeaderValues = {},
): Promise<LocalSubscription> {
  const { settings, profile, telemetry, clock } = sessions.services;
  const { pattern, lastPrefix } = profile.naming.cut(destination, { isSubscribing: true });
  const answers = isRequestPattern(pattern);
  // Headers can ask for a queue behind a topic. With no default pattern, a name with no prefix may be either.
  const mayBeQueue =
    (settings.durableSubscriptions && Object.keys(headers).length > 0) || !(lastPrefix || settings.defaultPattern);
  const isQueued = pattern === "queues" || (pattern === "events" && mayBeQueue);
  // One that was taken ahead would have its timeout running, and count as delivered if we left.
  const defaults = isQueued
    ? { ack: "client-individual", "stompgate-prefetch": Number(headers["prefetch-count"] ?? 1) || undefined }
    : { "stompgate-responder": answers || undefined };
  const opening = frameOf("SUBSCRIBE", { receipt: "live", id: "0", destination }, { ...defaults, ...headers });
  const live = defer();
  let isLeaving = false;

  const answerOf = (result: unknown): Body => {
    const isBody = typeof result === "string" || result instanceof Uint8Array;
    // A command has had its effect, so it must not be reported as failed.
    if (pattern === "commands") return isBody && Buffer.byteLength(result) <= maxAnswerBytes ? result : "";
    if (!isBody && result !== undefined) throw new TypeError("a query's answer must be a string or a Uint8Array");
    if (Buffer.byteLength(result ?? "") > maxAnswerBytes) throw new Error(`the answer is over ${maxAnswerBytes} bytes`);
    return result ?? "";
  };
  const handle = async (frame: Frame): Promise<void> => {
    const [id, replyTo] = [frame.headers.get("ack"), frame.headers.get("reply-to")];
    // Its requester has been told that it timed out.
    if (answers && clock.now() > Number(frame.headers.get(DEADLINE_HEADER))) return;
    try {
      const result = await handler(receivedOf(frame));
      if (answers) client.write(frameOf("SEND", { destination: replyTo }, {}, answerOf(result)));
      else if (id) client.write(frameOf("ACK", { id }));
    } catch (error) {
      const text = error instanceof Error ? error.message : String(error);
      const reason = text.slice(0, MAX_REASON_LENGTH).replaceAll("\0", " ");
      telemetry.log.error("A subscription's handler failed", { destination, error: reason });
      if (answers) client.write(frameOf("SEND", { destination: replyTo, "stomp-error": reason }));
      else if (id) client.write(frameOf("NACK", { id, "stompgate-reason": reason }));
    }
  };
  const client = new LocalClient(sessions, async (frame) => {
    const receipt = frame.command === "RECEIPT" && frame.headers.get("receipt-id");
    if (receipt === "live") {
      live.resolve();
      // The caller has its subscription before the first message comes.
      await setImmediate();
    } else if (receipt) client.write(DISCONNECT);
    else if (frame.command === "MESSAGE" && (!isLeaving || isQueued)) await handle(frame);
  });
  client.write(opening);
  void client.ended.then(live.reject);
  await live.promise;
  const unsubscribe = (): void => {
    if (!isLeaving) client.write(DRAIN);
    isLeaving = true;
  };
  return { closed: client.ended, unsubscribe, [Symbol.dispose]: unsubscribe };
}

export async function request(
  sessions: Sessions,
  destination: string,
  body: Body,
  headers?: HeaderValues,
): Promise<ReceivedMessage> {
  const { pattern } = sessions.services.profile.naming.cut(destination, { isSubscribing: false });
  if (!isRequestPattern(pattern))
    throw new StompError("invalid destination", "A request goes to /command/ or /query/.");
  const question = frameOf("SEND", { destination, "reply-to": INBOX }, headers, body);
  const reply = defer<Frame>();
  const client = new LocalClient(sessions, (frame) => {
    if (frame.command !== "MESSAGE") return;
    reply.resolve(frame);
    client.write(DISCONNECT);
  });
  client.write(frameOf("SUBSCRIBE", { id: "0", destination: INBOX }));
  client.write(question);
  void client.ended.then(reply.reject);
  const received = receivedOf(await reply.promise);
  const failure = received.headers["stomp-error"];
  if (failure === undefined) return received;
  throw new StompError(
    failure === "timeout" ? failure : "request failed",
    failure === "timeout" ? "Nobody answered in time." : failure,
  );
}

function receivedOf({ headers, body }: Frame): ReceivedMessage {
  return {
    destination: headers.get("destination") ?? "",
    headers: Object.fromEntries(headers),
    body,
    get text() {
      return textOf(body);
    },
  };
}
