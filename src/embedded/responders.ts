import type { BrokerSubscription, PendingRequest, RequestReceiver } from "../broker/broker.ts";
import type { Cancel, Clock } from "../broker/clock.ts";
import { type Deferred, defer } from "../broker/confirmation.ts";
import { BrokerError } from "../broker/errors.ts";
import type { ActivityLog } from "../broker/management/activity.ts";
import type { Request, RequestPattern, Response } from "../broker/message.ts";
import { NO_TAGS } from "../broker/tags.ts";
import { FanOut } from "./fan-out.ts";

const NO_BODY = new Uint8Array(0);
/** Shared by all requests, because making an error costs a stack trace. */
const TIMEOUT = new BrokerError("timeout", "Nobody answered in time.");

interface WaitingRequest {
  /** The request without its body, metadata and tags, which only the responders need. */
  readonly request: Request;
  readonly outcome: Deferred<Response | undefined>;
  readonly cancelTimeout: Cancel;
}

/** Commands and queries. A request goes to the responders that are there now, and is not kept for later ones. */
export class Responders {
  readonly #clock: Clock;
  readonly #activity: ActivityLog;
  readonly #fanOuts: Record<RequestPattern, FanOut<RequestReceiver>> = {
    commands: new FanOut(),
    queries: new FanOut(),
  };
  /**
   * By reply address. This needs no limit: each request counts against its caller's memory, and ends with the caller.
   */
  readonly #pending = new Map<string, WaitingRequest>();

  constructor(clock: Clock, activity: ActivityLog) {
    this.#clock = clock;
    this.#activity = activity;
  }

  subscribe(pattern: RequestPattern, channel: string, group: string, receiver: RequestReceiver): BrokerSubscription {
    return this.#fanOuts[pattern].subscribe(channel, group, receiver, this.#activity.of(pattern, channel));
  }

  request(request: Request): PendingRequest {
    // The address must be unguessable, because whoever knows it can answer the request.
    const replyTo = `_INBOX.${crypto.randomUUID()}`;
    const pending = this.#register(replyTo, { ...request, body: NO_BODY, metadata: "", tags: NO_TAGS });
    const activity = this.#activity.countSent(request.pattern, request);
    activity.delivered += this.#fanOuts[request.pattern].deliver(request, (receiver) =>
      receiver.deliver(request, replyTo),
    );
    return pending;
  }

  pendingRequest(replyTo: string): Request | undefined {
    return this.#pending.get(replyTo)?.request;
  }

  /** Returns false if the request is no longer waiting for an answer. */
  respond(replyTo: string, response: Response): boolean {
    const outcome = this.#take(replyTo);
    outcome?.resolve(response);
    return outcome !== undefined;
  }

  close(): void {
    const error = new BrokerError("unavailable", "The server is stopping.");
    for (const replyTo of this.#pending.keys()) this.#take(replyTo)?.reject(error);
  }

  #register(replyTo: string, request: Request): PendingRequest {
    const outcome = defer<Response | undefined>();
    const cancelTimeout = this.#clock.after(request.timeoutMs, () => this.#take(replyTo)?.reject(TIMEOUT));
    this.#pending.set(replyTo, { request, outcome, cancelTimeout });
    return { answer: outcome.promise, abandon: () => this.#take(replyTo)?.resolve(undefined) };
  }

  #take(replyTo: string): WaitingRequest["outcome"] | undefined {
    const pending = this.#pending.get(replyTo);
    this.#pending.delete(replyTo);
    pending?.cancelTimeout();
    return pending?.outcome;
  }
}
