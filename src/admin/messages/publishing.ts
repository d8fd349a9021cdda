// From a request in STOMP's terms to messages in the back end.

import { z } from "@hono/zod-openapi";
import { newTally, type Send } from "../../broker/broker.ts";
import { hostOf, hostPrefixOf, localNameOf, prefixOfHost, textOfSegment } from "../../broker/channel.ts";
import { isRequestPattern, PATTERNS } from "../../broker/message.ts";
import { isPastExpiry } from "../../broker/queues/disposition.ts";
import { shownNameOf } from "../../broker/shown-name.ts";
import { channelAsTarget, type OperatorSend, readOperatorSend } from "../../session/operator-send.ts";
import { servicesOn } from "../../session/services.ts";
import { hostFor, MAX_NAME_BYTES, refuseIfGone, vhost, writableChannelName } from "../channels/name.ts";
import { refuse, timeOrNull } from "../http/envelope.ts";
import type { Operator } from "../http/operator.ts";
import type { AuditOperator } from "../http/routes.ts";
import type { AdminOptions } from "../options.ts";
import type { Sent, Shape } from "../shapes/index.ts";
import { outcomeOf } from "./outcome.ts";
import { checkHeaderSize, encoding, headerMap } from "./outgoing.ts";

const HOST_IN_FRONT = /^([^:/]+):(\/(?!\/).*)$/s;

export const Frame = z.strictObject({
  body: z.string().default(""),
  encoding,
  destination: z.string().optional().describe("As in a SEND, or with its virtual host as in shop:/queue/jobs"),
  vhost: vhost.describe("The virtual host of `destination`"),
  channel: z
    .strictObject({ pattern: z.enum(PATTERNS), name: writableChannelName })
    .optional()
    .describe("In place of `destination`: a channel as it is listed"),
  headers: headerMap(60).optional(),
});

/** Reads a request as the SEND that it stands for. */
export async function readSend(
  options: AdminOptions,
  operator: Operator,
  { destination, channel, vhost }: Pick<z.output<typeof Frame>, "destination" | "channel" | "vhost">,
  headers: ReadonlyMap<string, string>,
  body: Uint8Array,
): Promise<OperatorSend> {
  checkHeaderSize(headers);
  if ((channel === undefined) === (destination === undefined)) refuse(400, "Give either a destination or a channel");
  const hasHosts = [...options.hosts.definitions.hosts.keys()].some(prefixOfHost);
  const [, inFront, text = destination] = (hasHosts && HOST_IN_FRONT.exec(destination ?? "")) || [];
  const named = channel && hostPrefixOf(channel.name) ? hostOf(channel.name) : inFront && textOfSegment(inFront);
  const host = hostFor(options, operator, "operate", named ?? vhost);
  const target = channel
    ? channelAsTarget(channel.pattern, localNameOf(channel.name))
    : { text: text as string, maxBytes: MAX_NAME_BYTES };
  const read = await readOperatorSend(servicesOn(options.hosts.viewOf(host), options.services), target, headers, body);
  const sends = read.sends.map((send) => ({
    ...send,
    message: { ...send.message, channel: prefixOfHost(host) + send.message.channel },
  }));
  return { ...read, sends };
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
  given: readonly Send[],
  replaced?: { readonly name: string; readonly sequence: number },
): Promise<Omit<Shape<typeof Sent>, "notes">> {
  const { broker, clock, monitor } = options;
  const sends = given.map((send) => ({ ...send, tally: newTally() }));
  for (const { pattern, message, policy = {} } of sends) {
    if (isPastExpiry(policy, clock.now())) refuse(400, "By its headers, the message has expired already");
    if (pattern === "queues") refuseIfGone(broker, message.channel);
  }
  try {
    if (replaced) await broker.replace(replaced.name, replaced.sequence, sends[0] as Send);
    else await (sends.length === 1 ? broker.send(sends[0] as Send) : broker.sendTogether(sends, []))?.confirmation;
  } catch (error) {
    monitor.counters.refusedByApi += sends.length;
    throw error;
  }
  monitor.counters.sentByApi += sends.length;
  for (const { pattern, message } of sends)
    audit("publish", { pattern, channel: message.channel, bytes: message.body.length });
  return {
    channels: await Promise.all(
      sends.map(async (send) => ({
        pattern: send.pattern,
        name: shownNameOf(send.message.channel),
        ...(await outcomeOf(options, send, send.tally)),
      })),
    ),
    deliver_at: timeOrNull(sends.find(({ policy }) => policy?.deliverAt)?.policy?.deliverAt),
    reply: null,
  };
}
