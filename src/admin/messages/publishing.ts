// From a request in STOMP's terms to messages in the back end.

import { z } from "@hono/zod-openapi";
import type { Send } from "../../broker/broker.ts";
import { isRequestPattern, PATTERNS } from "../../broker/message.ts";
import { isPastExpiry } from "../../broker/queues/disposition.ts";
import { channelAsTarget, type OperatorSend, readOperatorSend } from "../../session/operator-send.ts";
import { MAX_NAME_BYTES, refuseIfGone, writableChannelName } from "../channels/name.ts";
import { refuse, timeOrNull } from "../http/envelope.ts";
import type { AuditOperator } from "../http/routes.ts";
import type { AdminOptions } from "../options.ts";
import type { Sent, Shape } from "../shapes/index.ts";
import { checkHeaderSize, encoding, headerMap } from "./outgoing.ts";

export const Frame = z.strictObject({
  body: z.string().default(""),
  encoding,
  destination: z.string().optional().describe("As in a SEND"),
  channel: z
    .strictObject({ pattern: z.enum(PATTERNS), name: writableChannelName })
    .optional()
    .describe("In place of `destination`: a channel as it is listed"),
  headers: headerMap(60).optional(),
});

/** Reads a request as the SEND that it stands for. */
export function readSend(
  { services }: AdminOptions,
  { destination, channel }: Pick<z.output<typeof Frame>, "destination" | "channel">,
  headers: ReadonlyMap<string, string>,
  body: Uint8Array,
): Promise<OperatorSend> {
  checkHeaderSize(headers);
  if (channel && destination === undefined)
    return readOperatorSend(services, channelAsTarget(channel.pattern, channel.name), headers, body);
  if (channel || destination === undefined) refuse(400, "Give either a destination or a channel");
  return readOperatorSend(services, { text: destination, maxBytes: MAX_NAME_BYTES }, headers, body);
}

export function sendsOf({ sends }: OperatorSend): readonly Send[] {
  if (sends.length === 0) refuse(400, "By its headers, the message has expired already");
  if (sends.some(({ pattern }) => isRequestPattern(pattern)))
    refuse(400, "A command or query can only be sent alone, with POST /api/send");
  return sends as readonly Send[];
}

/**
 * Sends the messages, but first refuses any that the back end would confirm and then drop. If `replaced` names a queue
 * message, that message is deleted in the same commit.
 */
export async function publish(
  options: AdminOptions,
  audit: AuditOperator,
  sends: readonly Send[],
  replaced?: { readonly name: string; readonly sequence: number },
): Promise<Omit<Shape<typeof Sent>, "notes">> {
  const { broker, clock, monitor } = options;
  for (const { pattern, message, policy = {} } of sends) {
    if (isPastExpiry(policy, clock.now())) refuse(400, "By its headers, the message has expired already");
    if (pattern === "queues") refuseIfGone(broker, message.channel);
  }
  if (replaced) await broker.replace(replaced.name, replaced.sequence, sends[0] as Send);
  else await (sends.length === 1 ? broker.send(sends[0] as Send) : broker.sendTogether(sends, []))?.confirmation;
  monitor.counters.sentByApi += sends.length;
  for (const { pattern, message } of sends)
    audit("publish", { pattern, channel: message.channel, bytes: message.body.length });
  return {
    channels: sends.map(({ pattern, message }) => ({ pattern, name: message.channel })),
    deliver_at: timeOrNull(sends.find(({ policy }) => policy?.deliverAt)?.policy?.deliverAt),
    reply: null,
  };
}
