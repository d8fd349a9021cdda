// Receives requests from KubeMQ and answers them. A `replyTo` is KubeMQ's reply channel, a space and the request's id.
import { Subscribe_SubscribeType, type Request as WireRequest } from "../../../gen/kubemq_pb.ts";
import type { RequestReceiver } from "../../broker/broker.ts";
import type { RequestPattern, Response } from "../../broker/message.ts";
import { Tags } from "../../broker/tags.ts";
import { refusalIn, unavailable } from "./failures.ts";
import { type KubemqLink, MS_PER_BYTE } from "./link/link.ts";
import type { SubscriptionSource } from "./subscriptions/shared.ts";
import { checkedSize, metadataOf } from "./wire.ts";

const TYPES = { commands: Subscribe_SubscribeType.Commands, queries: Subscribe_SubscribeType.Queries } as const;

export function requestSource(pattern: RequestPattern): SubscriptionSource<WireRequest, RequestReceiver> {
  return {
    pattern,
    open: (client, request, options) =>
      client.subscribeToRequests({ ...request, SubscribeTypeData: TYPES[pattern] }, options),
    messageOf: (wire) => ({
      channel: wire.Channel,
      metadata: metadataOf(wire),
      tags: Tags.from(wire.Tags),
      body: wire.Body,
    }),
    offer: (responder, message, { Timeout, ReplyChannel, RequestID }) =>
      responder.deliver({ ...message, pattern, timeoutMs: Timeout }, `${ReplyChannel} ${RequestID}`),
  };
}

/** Throws at once if the response is too large. A failed call is repeated, since KubeMQ drops a second answer. */
export function sendResponse(link: KubemqLink, replyTo: string, response: Response): Promise<void> {
  const [, ReplyChannel = "", RequestID] = /^(\S*) (.*)$/s.exec(replyTo) ?? [];
  const content = { Metadata: response.metadata, Body: response.body, Tags: Object.fromEntries(response.tags) };
  const bytes = checkedSize({ ...content, Channel: replyTo + response.error }, link.maxMessageBytes);
  const wire = {
    ...content,
    ClientID: link.clientId,
    RequestID: RequestID || ReplyChannel,
    ReplyChannel,
    Executed: response.executed,
    Error: response.error,
  };
  const timeoutMs = Math.ceil(link.replyMs + bytes * MS_PER_BYTE);
  const giveUpAt = link.clock.elapsed() + link.graceMs;
  const send = async (failures: number): Promise<void> => {
    if (!link.isUp) await link.withinGrace(link.whenUp(), giveUpAt - link.clock.elapsed());
    const call = link.open();
    try {
      await call.client.sendResponse(wire, { signal: call.signal, timeoutMs });
      return;
    } catch (cause) {
      const refusal = refusalIn(cause);
      if (refusal || link.clock.elapsed() >= giveUpAt) throw refusal ?? unavailable(cause);
    } finally {
      call.finish();
    }
    await link.backOff(failures);
    return send(failures + 1);
  };
  return send(0);
}
