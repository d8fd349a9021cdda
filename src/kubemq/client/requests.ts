import { Request_RequestType } from "../../../gen/kubemq_pb.ts";
import { BrokerError } from "../../broker/errors.ts";
import type { Request, Response } from "../../broker/message.ts";
import { Tags } from "../../broker/tags.ts";
import { isTimeout, refusalIn, unavailable } from "./failures.ts";
import type { Link } from "./link.ts";
import { contentOf } from "./wire.ts";

const TYPES = { commands: Request_RequestType.Command, queries: Request_RequestType.Query } as const;
/** Lets KubeMQ's own verdict arrive before we give up on the call. */
const DEADLINE_MARGIN_MS = 1000;

/** A request is never sent twice: its responder may have acted on it. */
export async function sendRequest(link: Link, request: Request, signal?: AbortSignal): Promise<Response> {
  let timeoutMs = request.timeoutMs;
  if (!link.isUp) {
    const startedAt = performance.now();
    await link.withinGrace(link.whenUp(), Math.min(timeoutMs, link.graceMs));
    timeoutMs -= performance.now() - startedAt;
  }
  const Timeout = Math.max(Math.ceil(timeoutMs), 1);
  const call = link.open();
  if (signal?.aborted) call.cancel();
  const giveUp = (): void => call.cancel();
  signal?.addEventListener("abort", giveUp);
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
    if (signal?.aborted || isTimeout(cause)) throw new BrokerError("timeout", "timeout", { cause });
    throw refusalIn(cause) ?? unavailable(cause);
  } finally {
    signal?.removeEventListener("abort", giveUp);
    call.finish();
  }
}
