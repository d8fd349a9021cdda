import type { ActivityLog } from "../broker/activity.ts";
import type { RequestReceiver, Subscription } from "../broker/broker.ts";
import type { Clock } from "../broker/clock.ts";
import { BrokerError } from "../broker/errors.ts";
import type { Request, RequestPattern, Response } from "../broker/message.ts";
import { NO_TAGS } from "../broker/tags.ts";
import { FanOut } from "./fan-out.ts";

/** For all clients together, since a request outlives a client that leaves. */
const MAX_PENDING = 100_000;
const NO_BODY = new Uint8Array(0);

interface Pending {
  /** Without its content, which is with the responders. */
  readonly request: Request;
  finish(outcome: Response | BrokerError): void;
}

/** Commands and queries. A request goes to the responders that are there now, and is not kept for later ones. */
export class Responders {
  readonly #clock: Clock;
  readonly #activity: ActivityLog;
  readonly #fanOuts = { commands: new FanOut<RequestReceiver>(), queries: new FanOut<RequestReceiver>() };
  readonly #pending = new Map<string, Pending>();

  constructor(clock: Clock, activity: ActivityLog) {
    this.#clock = clock;
    this.#activity = activity;
  }

  subscribe(pattern: RequestPattern, channel: string, group: string, receiver: RequestReceiver): Subscription {
    const activity = this.#activity.of(pattern, channel);
    const remove = this.#fanOuts[pattern].add(channel, group, receiver);
    activity.consumers++;
    return { live: undefined, close: () => void (remove() && activity.consumers--) };
  }

  request(request: Request, signal: AbortSignal | undefined): Promise<Response> {
    if (this.#pending.size >= MAX_PENDING)
      return Promise.reject(new BrokerError("unavailable", "Too many requests are waiting for an answer."));
    // Unguessable, because whoever knows it can answer.
    const replyTo = `_INBOX.${crypto.randomUUID()}`;
    const answer = this.#await(replyTo, { ...request, body: NO_BODY, metadata: "", tags: NO_TAGS }, signal);
    const activity = this.#activity.countSent(request.pattern, request);
    activity.delivered += this.#fanOuts[request.pattern].deliver(request.channel, request, (receiver) =>
      receiver.deliver(request, replyTo),
    );
    return answer;
  }

  pendingRequest(replyTo: string): Request | undefined {
    return this.#pending.get(replyTo)?.request;
  }

  respond(replyTo: string, response: Response): void {
    this.#pending.get(replyTo)?.finish(response);
  }

  close(): void {
    for (const pending of this.#pending.values())
      pending.finish(new BrokerError("unavailable", "The server is stopping."));
  }

  #await(replyTo: string, request: Request, signal: AbortSignal | undefined): Promise<Response> {
    return new Promise((resolve, reject) => {
      const finish = (outcome: Response | BrokerError): void => {
        this.#pending.delete(replyTo);
        cancelTimeout();
        signal?.removeEventListener("abort", giveUp);
        if (outcome instanceof BrokerError) reject(outcome);
        else resolve(outcome);
      };
      const giveUp = (): void => finish(new BrokerError("unavailable", "The request was given up."));
      const cancelTimeout = this.#clock.after(request.timeoutMs, () =>
        finish(new BrokerError("timeout", "Nobody answered in time.")),
      );
      this.#pending.set(replyTo, { request, finish });
      signal?.addEventListener("abort", giveUp);
      if (signal?.aborted) giveUp();
    });
  }
}
