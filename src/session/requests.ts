import { BrokerError } from "../broker/errors.ts";
import { type Message, NO_TAGS, type RequestPattern, type Response } from "../broker/message.ts";
import { headerLine } from "../codec/dialect.ts";
import { type Headers, NO_BODY } from "../codec/frame.ts";
import { parseDestination } from "./destination.ts";
import { ProtocolError } from "./errors.ts";
import { parseWholeNumber } from "./header-values.ts";
import type { Link } from "./link.ts";
import type { Tracker } from "./output/outbox.ts";
import type { Inbox } from "./subscriptions/inbox.ts";

/** Roughly what a request in flight costs besides its body. */
const REQUEST_OVERHEAD_BYTES = 2048;

/** A connection's commands and queries. Each is in flight until the socket has taken its reply. */
export class Requests implements Tracker {
  readonly #link: Link;
  #inFlight = 0;

  constructor(link: Link) {
    this.#link = link;
  }

  start(pattern: RequestPattern, message: Message, headers: Headers): void {
    const { settings, broker } = this.#link.services;
    const inboxName = this.#liveInboxName(headers.get("reply-to"));
    if (this.#inFlight >= settings.rpcMaxPending) {
      throw new ProtocolError(
        "too many pending requests",
        `A connection may have ${settings.rpcMaxPending} requests in flight. Wait for replies before sending more.`,
      );
    }
    const capMs = settings.rpcTimeoutSeconds * 1000;
    const timeoutMs = Math.min(parseWholeNumber(headers.get("timeout") ?? "") || capMs, capMs);
    const answer = broker.request({ ...message, pattern, timeoutMs });
    this.#inFlight++;
    void this.#reply(answer, message.channel, message.body.length, inboxName, headers.get("correlation-id"));
  }

  settled(): void {
    this.#inFlight--;
  }

  async #reply(
    answer: Promise<Response | undefined>,
    channel: string,
    bodyBytes: number,
    inboxName: string,
    correlationId: string | undefined,
  ): Promise<void> {
    const link = this.#link;
    const { clock, telemetry } = link.services;
    const startedAt = clock.elapsed();
    link.traffic.heldBytes += bodyBytes + REQUEST_OVERHEAD_BYTES;
    const response = await answer.then(
      (given) => given ?? failure("no response"),
      (error: unknown) => {
        const timedOut = error instanceof BrokerError && error.failure === "timeout";
        if (timedOut) telemetry.audit("rpc.timeout", { ...link.auditFields(), channel });
        return failure(timedOut ? "timeout" : shortCause(error));
      },
    );
    link.traffic.heldBytes -= bodyBytes + REQUEST_OVERHEAD_BYTES;
    link.host.updateAccount();

    const problem = response.error || (response.executed ? "" : "not executed");
    link.counters.operations.request[problem ? "error" : "success"]++;
    telemetry.observe("request", (clock.elapsed() - startedAt) / 1000);
    let lines = correlationId === undefined ? "" : headerLine("correlation-id", correlationId, link.version);
    if (problem) lines += headerLine("stomp-error", problem.replace(/\r\n|[\0\r\n]/g, " "), link.version);
    // The request's own RECEIPT comes first.
    link.receipts.afterwards(() => {
      const inbox = this.#inbox(inboxName);
      if (inbox)
        inbox.deliver(
          { channel: inboxName, metadata: response.metadata, tags: response.tags, body: response.body },
          lines,
          this,
        );
      else this.settled();
    });
  }

  #inbox(name: string): Inbox | undefined {
    const [inbox] = this.#link.subscriptions.at("reply", name);
    return inbox as Inbox | undefined;
  }

  #liveInboxName(replyTo: string | undefined): string {
    try {
      const { pattern, channel } = parseDestination(replyTo, { defaultPattern: "none", subscribing: true });
      if (pattern === "reply" && this.#inbox(channel)) return channel;
    } catch {
      // Whatever is wrong with it, it names no inbox.
    }
    throw new ProtocolError(
      "reply-to subscription required",
      "SUBSCRIBE to /reply/<name> on this connection first, and name that destination in the reply-to header.",
    );
  }
}

function failure(error: string): Response {
  return { executed: false, error, metadata: "", tags: NO_TAGS, body: NO_BODY };
}

function shortCause(error: unknown): string {
  const cause = error instanceof BrokerError ? error.failure : "unavailable";
  return cause === "denied" ? "access denied" : cause === "too large" ? "message too large" : "broker unavailable";
}
