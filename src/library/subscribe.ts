// What the application receives: a subscription's messages, and the reply to a request.
import { setImmediate } from "node:timers/promises";
import { defer } from "../broker/confirmation.ts";
import type { Frame } from "../codec/frame.ts";
import { KNOWN_PREFIXES, prefixOf } from "../session/destinations/destination.ts";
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

export interface LocalSubscription {
  /** No further message is handled. The one in hand is still settled. */
  unsubscribe(): void;
  /** Resolves once it has ended: with the reason, unless that was `unsubscribe`. */
  readonly closed: Promise<StompError | undefined>;
}

const MAX_REASON_LENGTH = 512;
const INBOX = "/reply/application";
const DISCONNECT = frameOf("DISCONNECT", {});

export async function subscribe(
  sessions: Sessions,
  destination: string,
  handler: MessageHandler,
  headers: HeaderValues = {},
): Promise<LocalSubscription> {
  const { settings, telemetry } = sessions.services;
  const pattern = KNOWN_PREFIXES.get(prefixOf(destination, settings).last)?.pattern ?? settings.defaultPattern;
  const answers = pattern === "commands" || pattern === "queries";
  // Headers can ask for a queue behind a topic.
  const acknowledges = !answers && pattern !== "store" && (pattern === "queues" || Object.keys(headers).length > 0);
  const defaults = { ack: acknowledges ? "client-individual" : "auto", "stompgate-responder": answers || undefined };
  const opening = frameOf("SUBSCRIBE", { receipt: "live", id: "0", destination }, { ...defaults, ...headers });
  const live = defer();
  let isStopped = false;
  let handling: Promise<void> | undefined;

  const handle = async (frame: Frame): Promise<void> => {
    const [id, replyTo] = [frame.headers.get("ack"), frame.headers.get("reply-to")];
    try {
      const answer = await handler(receivedOf(frame));
      if (answers) client.write(frameOf("SEND", { destination: replyTo }, {}, (answer ?? "") as Body));
      else if (id) client.write(frameOf("ACK", { id }));
    } catch (error) {
      const reason = (error instanceof Error ? error.message : String(error))
        .slice(0, MAX_REASON_LENGTH)
        .replaceAll("\0", " ");
      telemetry.log.error("A subscription's handler failed", { destination, error: reason });
      if (answers) client.write(frameOf("SEND", { destination: replyTo, "stomp-error": reason }));
      else if (id) client.write(frameOf("NACK", { id, "stompgate-reason": reason }));
    }
  };
  const client = new LocalClient(sessions, async (frame) => {
    if (frame.command === "RECEIPT") {
      live.resolve();
      // The caller has its subscription before the first message comes.
      await setImmediate();
    } else if (frame.command === "MESSAGE" && !isStopped) {
      handling = Promise.resolve(frame).then(handle);
      await handling;
    }
  });
  client.write(opening);
  void client.ended.then(live.reject);
  await live.promise;
  return {
    closed: client.ended,
    unsubscribe() {
      isStopped = true;
      void Promise.resolve(handling).then(() => client.write(DISCONNECT));
    },
  };
}

export async function request(
  sessions: Sessions,
  destination: string,
  body: Body,
  headers?: HeaderValues,
): Promise<ReceivedMessage> {
  const { pattern } = KNOWN_PREFIXES.get(prefixOf(destination, sessions.services.settings).last) ?? {};
  if (pattern !== "commands" && pattern !== "queries")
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
