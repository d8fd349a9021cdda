import type { PendingRequest } from "../../broker/broker.ts";
import { type Deferred, defer } from "../../broker/confirmation.ts";
import { BrokerError } from "../../broker/errors.ts";
import { type Message, type Request, type RequestPattern, type Response, sizeOf } from "../../broker/message.ts";
import { NO_TAGS } from "../../broker/tags.ts";
import type { Header } from "../../codec/encoder.ts";
import { NO_BODY } from "../../codec/frame.ts";
import type { Call } from "../../profiles/commands.ts";
import { REPLY_HEADERS } from "../../profiles/reading/tags.ts";
import { ProtocolError } from "../../profiles/refusals.ts";
import type { SessionContext } from "../context.ts";
import type { WriteTracker } from "../output/chunk.ts";
import type { ReplySubscription } from "../subscriptions/reply.ts";

/** Roughly what a request in flight costs besides its message. */
const REQUEST_OVERHEAD_BYTES = 2048;

/** A connection's commands and queries. Each is in flight until the socket has taken its reply. */
export class Requests implements WriteTracker {
  readonly #context: SessionContext;
  #inFlight = 0;
  #unanswered: Set<PendingRequest> | undefined;
  /** Set if the client left with requests unanswered. Resolves once the back end has ended them all. */
  #abandoned: Deferred<void> | undefined;

  constructor(context: SessionContext) {
    this.#context = context;
  }

  /** Checks a request, and returns the function that sends it. A transaction calls that at COMMIT. */
  prepare(pattern: RequestPattern, message: Message, { inbox, timeoutMs, correlationId }: Call): () => void {
    if (inbox === undefined || !this.#inbox(inbox))
      throw new ProtocolError(
        "reply-to subscription required",
        "SUBSCRIBE to /reply/<name> on this connection first, and name that destination in the reply-to header.",
      );
    const longestMs = this.#context.services.settings.rpcTimeoutSeconds * 1000;
    const request = { ...message, pattern, timeoutMs: Math.min(timeoutMs ?? longestMs, longestMs) };
    return () => this.#start(request, inbox, correlationId);
  }

  #start(request: Request, inboxName: string, correlationId: string | undefined): void {
    const { settings, broker } = this.#context.services;
    if (this.#inFlight >= settings.rpcMaxPending) {
      throw new ProtocolError(
        "too many pending requests",
        `A connection may have ${settings.rpcMaxPending} requests in flight. Wait for replies before sending more.`,
      );
    }
    const pending = broker.request(request);
    this.#unanswered ??= new Set();
    this.#unanswered.add(pending);
    this.#inFlight++;
    void this.#reply(pending, request.channel, sizeOf(request) + REQUEST_OVERHEAD_BYTES, inboxName, correlationId);
  }

  written(): void {
    this.#inFlight--;
  }

  /** Call when the client has left. Resolves once the back end has ended the unanswered requests. */
  abandon(): Promise<void> | undefined {
    const unanswered = this.#unanswered;
    if (!unanswered?.size) return undefined;
    const { scheduler } = this.#context.services;
    this.#abandoned = defer();
    void scheduler.each(unanswered, (pending) => pending.abandon());
    return this.#abandoned.promise;
  }

  async #reply(
    pending: PendingRequest,
    channel: string,
    heldBytes: number,
    inboxName: string,
    correlationId: string | undefined,
  ): Promise<void> {
    const { services, client, memory } = this.#context;
    const { clock, telemetry } = services;
    const startedAt = clock.elapsed();
    memory.add(heldBytes);
    const response = await pending.answer.then(
      (given) => given ?? failure("no response"),
      (error: unknown) => {
        const timedOut = error instanceof BrokerError && error.failure === "timeout";
        if (timedOut) client.audit("rpc.timeout", { channel });
        return failure(timedOut ? "timeout" : shortCause(error));
      },
    );
    memory.add(-heldBytes);
    this.#unanswered?.delete(pending);
    if (this.#unanswered?.size === 0) this.#abandoned?.resolve();
    if (this.#abandoned) return;

    const problem = response.error || (response.executed ? "" : "not executed");
    telemetry.counters.operations.request[problem ? "error" : "success"]++;
    telemetry.observe("request", (clock.elapsed() - startedAt) / 1000);
    const headers: Header[] = correlationId === undefined ? [] : [["correlation-id", correlationId]];
    if (problem) headers.push(["stomp-error", problem.replace(/\r\n|[\0\r\n]/g, " ")]);
    const { metadata, tags, body } = response;
    // The reply must not overtake the RECEIPT of the request's SEND.
    this.#context.session.receipts.afterwards(() => {
      const inbox = this.#inbox(inboxName);
      if (inbox)
        inbox.deliver({ channel: inboxName, metadata, tags: tags.without(REPLY_HEADERS), body }, headers, this);
      else this.written();
    });
  }

  #inbox(name: string): ReplySubscription | undefined {
    const [inbox] = this.#context.subscriptions.at("reply", name);
    return inbox as ReplySubscription | undefined;
  }
}

function failure(error: string): Response {
  return { executed: false, error, metadata: "", tags: NO_TAGS, body: NO_BODY };
}

function shortCause(error: unknown): string {
  const cause = error instanceof BrokerError ? error.failure : "unavailable";
  return cause === "denied" ? "access denied" : cause === "too large" ? "message too large" : "broker unavailable";
}
