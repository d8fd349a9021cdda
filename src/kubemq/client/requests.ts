import { Request_RequestType } from "../../../gen/kubemq_pb.ts";
import type { PendingRequest } from "../../broker/broker.ts";
import { defer } from "../../broker/confirmation.ts";
import { BrokerError } from "../../broker/errors.ts";
import { type Request, type Response, sizeOf } from "../../broker/message.ts";
import { pause } from "../../broker/primitives/timers.ts";
import { Tags } from "../../broker/tags.ts";
import { isTimeout, refusalIn, unavailable } from "./failures.ts";
import { type KubemqLink, MS_PER_BYTE } from "./link/link.ts";
import type { PendingSubscriptions } from "./subscriptions/resuming-stream.ts";
import { contentOf } from "./wire.ts";

const TYPES = { commands: Request_RequestType.Command, queries: Request_RequestType.Query } as const;
/** The call's deadline is this much later than the request's timeout, so that KubeMQ's own answer comes first. */
const DEADLINE_MARGIN_MS = 1000;
/** KubeMQ never confirms that it has passed a request on, so we assume that this long after it read the request. */
const DISPATCH_GRACE_MS = 250;

/**
 * Sends a request once only, since its responder may have acted on it. The request first waits for any of this
 * gateway's `responders` that are still subscribing to its channel.
 */
export function sendRequest(link: KubemqLink, request: Request, responders?: PendingSubscriptions): PendingRequest {
  const abandoned = defer();
  return { answer: ask(link, request, abandoned.promise, responders), abandon: abandoned.resolve };
}

async function ask(
  link: KubemqLink,
  request: Request,
  abandoned: Promise<void>,
  responders: PendingSubscriptions | undefined,
): Promise<Response | undefined> {
  const { clock } = link;
  let timeoutMs = request.timeoutMs;
  const opening = responders?.settled([request.channel]);
  if (opening || !link.isUp) {
    const startedAt = clock.elapsed();
    await link.withinGrace(Promise.all([link.whenUp(), opening]), Math.min(timeoutMs, link.graceMs));
    timeoutMs -= clock.elapsed() - startedAt;
  }
  const Timeout = Math.max(Math.ceil(timeoutMs), 1);
  const call = link.open();
  const over = defer();
  let isGivenUp = false;
  const giveUp = async (): Promise<void> => {
    await call.connection.caughtUp();
    await pause(clock, DISPATCH_GRACE_MS + sizeOf(request) * MS_PER_BYTE, over.promise);
    isGivenUp = true;
    call.cancel();
  };
  // If the ping in `caughtUp` fails, the call is not cancelled, and runs until its timeout.
  abandoned.then(giveUp).catch(() => {});
  try {
    const response = await call.client.sendRequest(
      {
        ...contentOf(request),
        RequestID: request.id ?? crypto.randomUUID(),
        RequestTypeData: TYPES[request.pattern],
        ClientID: link.clientId,
        Timeout,
        Span: request.span,
      },
      { signal: call.signal, timeoutMs: Timeout + DEADLINE_MARGIN_MS },
    );
    return {
      executed: response.Executed,
      error: response.Error,
      metadata: response.Metadata,
      tags: Tags.from(response.Tags),
      body: response.Body,
      clientId: response.ClientID,
      timestamp: response.Timestamp,
      span: response.Span,
    };
  } catch (cause) {
    if (isGivenUp) return undefined;
    if (isTimeout(cause)) throw new BrokerError("timeout", "timeout", { cause });
    throw refusalIn(cause) ?? unavailable(cause);
  } finally {
    call.finish();
    over.resolve();
  }
}
