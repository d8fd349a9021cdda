// How the routes name, find and describe the messages of a queue or store.

import { z } from "@hono/zod-openapi";
import { inHostOf } from "../../broker/channel.ts";
import {
  type ChannelManager,
  type DurablePattern,
  type FoundMessage,
  infoOf,
  MESSAGE_STATES,
  type MessageFilter,
  type SearchSlice,
} from "../../broker/management/channel-manager.ts";
import type { QueuedMessage } from "../../broker/message.ts";
import { CAUSES } from "../../broker/queues/dead-letters.ts";
import { shownNameOf } from "../../broker/shown-name.ts";
import { channelName } from "../channels/name.ts";
import { isoTime, refuse, search, timeOrNull, whole } from "../http/envelope.ts";
import type { KeptMessage, Shape } from "../shapes/index.ts";
import { describeContent } from "./content.ts";

/** The most that a slice of a walk can hold. */
const WALK_LIMIT = 1000;

export const MAX_PAGE_BYTES = 4 * 1024 * 1024;

export const max_body_bytes = whole.min(0).max(MAX_PAGE_BYTES).default(65_536);
export const queueParams = z.object({ name: channelName });
export const channelParams = queueParams.extend({ pattern: z.enum(["queues", "store"]) });
export const sequence = whole.min(1);
export const sameMessage = z.object({
  timestamp: z.iso.datetime().optional().describe("The message's own. If the sequence names another by now, it is 404"),
});

export const filter = {
  search: search.describe("Text in the body or in a header's value, in any case"),
  state: z.enum(MESSAGE_STATES).optional(),
  cause: z
    .enum([...CAUSES, ""])
    .optional()
    .describe("Of a dead letter; empty for one that has none"),
  reason: z.string().max(8192).optional().describe("The same, matched whole"),
};

export interface DurableChannel {
  readonly pattern: DurablePattern;
  readonly name: string;
}

export function describeMessage(
  { message, state, holder }: FoundMessage,
  maxBodyBytes: number,
  search?: string,
): Shape<typeof KeptMessage> {
  const queued = "deliveries" in message ? message : undefined;
  const death = queued?.death;
  return {
    sequence: message.sequence,
    timestamp: isoTime(message.timestamp),
    client_id: message.clientId || null,
    state: state ?? null,
    held_by: holder ? { connection_id: holder.connectionId, client_id: holder.clientId } : null,
    priority: queued?.policy.priority ?? null,
    group: queued?.policy.group ?? null,
    deliveries: queued ? queued.deliveries + Number(state === "held") : null,
    reason: queued?.reason ?? null,
    deliver_at: timeOrNull(queued?.policy.deliverAt),
    expires_at: timeOrNull(queued?.policy.expiresAt),
    dead_letter: death
      ? {
          origin: shownNameOf(inHostOf(message.channel, death.origin)),
          cause: death.cause ?? null,
          reason: death.reason ?? null,
          attempts: death.deliveries ?? null,
          at: timeOrNull(death.at),
        }
      : null,
    topic: message.topic ? shownNameOf(inHostOf(message.channel, message.topic)) : null,
    ...describeContent(message, maxBodyBytes, search),
  };
}

/** A life that a queue's rule gave stays behind with that rule. A dead letter has no other. */
export function sendersExpiryOf({ policy, death }: QueuedMessage): number | undefined {
  return death || policy.expiresByRule ? undefined : policy.expiresAt;
}

export function refuseGone(name: string, sequence: number): never {
  refuse(404, `${name} no longer holds a message ${sequence}`);
}

export function refuseHeld(sequence: number, { holder }: Pick<FoundMessage, "holder">): never {
  const advice = "Wait for its answer, or close its connection";
  refuse(409, `Message ${sequence} is held by ${holder?.clientId ?? "a consumer"}. ${advice}`);
}

type MessageAddress = DurableChannel & { readonly sequence: number };

export async function lookUp(
  channels: ChannelManager,
  { pattern, name, sequence }: MessageAddress,
  timestamp: string | undefined,
): Promise<FoundMessage | undefined> {
  const [found] = (await channels.find(pattern, name, { from: sequence - 1, limit: 1 })).messages;
  const isSame = timestamp === undefined || Date.parse(timestamp) === found?.message.timestamp;
  return found?.message.sequence === sequence && isSame ? found : undefined;
}

export async function findOne(
  channels: ChannelManager,
  wanted: MessageAddress,
  { timestamp }: z.output<typeof sameMessage>,
): Promise<FoundMessage> {
  return (await lookUp(channels, wanted, timestamp)) ?? refuseGone(wanted.name, wanted.sequence);
}

/** All that match, a slice at a time. It ends at `through`, or where the channel did at the start, however fast that grows. */
export async function* walk(
  channels: ChannelManager,
  { pattern, name }: DurableChannel,
  wanted: MessageFilter,
  through?: number,
  after = 0,
): AsyncGenerator<SearchSlice> {
  const last = through ?? (await infoOf(channels, pattern, name))?.lastSequence ?? Number.POSITIVE_INFINITY;
  let from: number | undefined = after;
  do {
    const found: SearchSlice = await channels.find(pattern, name, { ...wanted, from, limit: WALK_LIMIT });
    yield { ...found, messages: found.messages.filter(({ message }) => message.sequence <= last) };
    from = found.next;
  } while (from !== undefined && from < last);
}
