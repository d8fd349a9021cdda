import {
  RequestSchema,
  Request_RequestType as RequestType,
  type Subscribe,
  Subscribe_SubscribeType as SubscribeType,
  type Request as WireRequest,
  type Response as WireResponse,
} from "../../../../gen/kubemq_pb.ts";
import { BrokerError } from "../../../broker/errors.ts";
import type { Request, RequestPattern, Response } from "../../../broker/message.ts";
import { encode } from "../../framing.ts";
import { MANAGEMENT_CHANNEL } from "../../protocol.ts";
import type { MethodContext } from "../calls/methods.ts";
import { contentOf, messageOf, type ResponseFields, STOMP_CLIENT_ID } from "../convert.ts";
import { kubemqError } from "../errors.ts";
import { checkBody, checkChannel, checkChannelForm } from "../validation.ts";
import { manageChannels } from "./channels.ts";
import { lifeMsOf, type QueryCache } from "./query-cache.ts";
import { deliver, isTooFarBehind, serveSubscription } from "./subscriptions.ts";

export async function sendRequest(
  sent: WireRequest,
  context: MethodContext,
  cache: QueryCache,
): Promise<ResponseFields> {
  const { caller } = context;
  const { traffic } = context.call.peer;
  const type = sent.RequestTypeData;
  if (type !== RequestType.Command && type !== RequestType.Query) throw kubemqError(206);
  const pattern = type === RequestType.Command ? "commands" : "queries";
  const RequestID = sent.RequestID || crypto.randomUUID();
  try {
    checkRequest(sent, context);
    if (pattern === "queries" && sent.Channel === MANAGEMENT_CHANNEL) {
      return { RequestID, ...(await manageChannels(sent, context)) };
    }
    caller.require("write", pattern, sent.Channel);
    // An answer may be meant for its asker alone. So the key includes the identity, and no other client can read or
    // plant an entry by guessing a CacheKey.
    const isCached = pattern === "queries" && sent.CacheKey !== "";
    const key = isCached ? JSON.stringify([caller.scope, sent.Channel, sent.CacheKey]) : undefined;
    const lifeMs = isCached ? lifeMsOf(sent.CacheTTL, context.userAgent) : 0;
    const cached = key && cache.get(key, lifeMs);
    traffic.countIn();
    const response =
      cached ||
      (await ask(
        { ...messageOf(sent, RequestID, caller), pattern, timeoutMs: sent.Timeout, span: sent.Span },
        context,
      ));
    if (!response) return { RequestID, Error: "no response" };
    traffic.countOut();
    if (cached) return { ...responseFields(cached, RequestID), CacheHit: true };
    if (key && response.executed && response.error === "") cache.set(key, response, lifeMs);
    return responseFields(response, RequestID);
  } catch (error) {
    if (error instanceof BrokerError && error.failure === "timeout")
      caller.audit("rpc.timeout", { pattern, channel: sent.Channel });
    else if (!context.call.stopped) caller.auditRefusal("publish.error", pattern, sent.Channel, error);
    throw error;
  }
}

/** A late or second answer is dropped, and the call succeeds all the same. */
export async function sendResponse(
  sent: WireResponse,
  { broker, call, caller, settings }: MethodContext,
): Promise<Record<never, never>> {
  caller.goesBy(sent.ClientID);
  checkChannelForm(sent.ReplyChannel, false);
  if (sent.RequestID === "") throw kubemqError(117);
  checkBody(sent.Body, settings.maxBodySize);
  const request = broker.pendingRequest(sent.ReplyChannel);
  if (request) caller.require("read", request.pattern, request.channel);
  call.peer.traffic.countIn();
  if (!request) {
    broker.counters.undeliverable++;
    return {};
  }
  broker.respond(sent.ReplyChannel, {
    executed: sent.Executed,
    error: sent.Error,
    metadata: sent.Metadata,
    tags: caller.tagsOf(sent.Tags),
    body: sent.Body,
    clientId: sent.ClientID,
    timestamp: sent.Timestamp,
    span: sent.Span,
  });
  return {};
}

export async function subscribeToRequests(subscribe: Subscribe, context: MethodContext): Promise<void> {
  const { broker, call, caller } = context;
  const type = subscribe.SubscribeTypeData;
  if (type !== SubscribeType.Commands && type !== SubscribeType.Queries) throw kubemqError(207);
  const pattern: RequestPattern = type === SubscribeType.Commands ? "commands" : "queries";
  const offer = (request: Request, ReplyChannel: string): boolean => {
    if (!caller.may("read", pattern, request.channel) || isTooFarBehind(call)) return false;
    deliver(
      context,
      encode(RequestSchema, {
        RequestID: request.id ?? ReplyChannel,
        RequestTypeData: pattern === "commands" ? RequestType.Command : RequestType.Query,
        ClientID: request.clientId ?? STOMP_CLIENT_ID,
        Channel: request.channel,
        ...contentOf(request),
        ReplyChannel,
        Timeout: request.timeoutMs,
        Span: request.span,
      }),
    );
    return true;
  };
  return serveSubscription(subscribe, pattern, context, () =>
    broker.subscribeToRequests(pattern, subscribe.Channel, subscribe.Group, {
      deliver: offer,
      fail: (error) => call.fail(error),
    }),
  );
}

function checkRequest(sent: WireRequest, { caller, settings }: MethodContext): void {
  caller.goesBy(sent.ClientID);
  checkChannel(sent.Channel);
  if (sent.Timeout <= 0) throw kubemqError(109);
  if (sent.CacheKey !== "" && sent.CacheTTL <= 0) throw kubemqError(116);
  checkBody(sent.Body, settings.maxBodySize);
}

async function ask(request: Request, { broker, call }: MethodContext): Promise<Response | undefined> {
  const pending = broker.request(request);
  const forget = call.onStop(() => pending.abandon());
  try {
    const response = await pending.answer;
    // A call that has stopped already has its status, so the client never sees this error.
    if (call.stopped) throw kubemqError(302, "the request was given up");
    return response;
  } finally {
    forget();
  }
}

function responseFields(response: Response, RequestID: string): ResponseFields {
  const { clientId: ClientID, timestamp: Timestamp, executed: Executed, span: Span } = response;
  return { RequestID, ClientID, ...contentOf(response), Timestamp, Executed, Error: response.error, Span };
}
