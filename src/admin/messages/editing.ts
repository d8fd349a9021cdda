// The copy of a queue's message that an edit makes. What the edit does not touch is taken from the original as it is.

import { isUtf8 } from "node:buffer";
import { z } from "@hono/zod-openapi";
import type { Send } from "../../broker/broker.ts";
import { hostOf, inHostOf } from "../../broker/channel.ts";
import type { FoundMessage } from "../../broker/management/channel-manager.ts";
import { DEFAULT_PRIORITY, type QueuedMessage, type QueuePolicy } from "../../broker/message.ts";
import { holdsDeadLetters } from "../../broker/queues/dead-letters.ts";
import { isPastExpiry } from "../../broker/queues/disposition.ts";
import { Tags, USER_TAG } from "../../broker/tags.ts";
import { METADATA_HEADER } from "../../profiles/reading/tags.ts";
import { outgoingOf } from "../../session/commands/send.ts";
import { refuse } from "../http/envelope.ts";
import type { Operator } from "../http/operator.ts";
import type { AdminOptions } from "../options.ts";
import { sendersExpiryOf } from "./lookup.ts";
import { bodyOf } from "./outgoing.ts";
import { Frame, readSend, sendsOf } from "./publishing.ts";

export const Edit = Frame.extend({ body: z.string().optional(), keep_original: z.boolean().default(false) });

/** The parts of the original's policy that the copy keeps: those that still apply, and that no `edited` header gave. */
function keptPolicy({ broker, services, clock }: AdminOptions, found: FoundMessage, edited: string[]): QueuePolicy {
  const original = found.message as QueuedMessage;
  const { priority, group, deliverAt, maxDeliveries, deadLetterChannel, expiresTo } = original.policy;
  const isRanked = broker.queueRules.of(
    inHostOf(original.channel, original.death?.origin ?? original.channel),
  ).priority;
  const rows = services.profile.table.SEND.filter(({ name }) => edited.includes(name));
  const isEdited = (field: keyof QueuePolicy): boolean => rows.some(({ sets }) => sets === field);
  const expiresAt = sendersExpiryOf(original);
  return {
    priority:
      isEdited("priority") || (isRanked && isEdited("plainPriority")) || priority === DEFAULT_PRIORITY
        ? undefined
        : priority,
    group: isEdited("group") ? undefined : group,
    deliverAt: isEdited("deliverAt") || found.state !== "delayed" ? undefined : deliverAt,
    expiresAt: isEdited("expiresAt") || isPastExpiry({ expiresAt }, clock.now()) ? undefined : expiresAt,
    maxDeliveries,
    deadLetterChannel,
    expiresTo,
  };
}

export async function copiesOf(
  options: AdminOptions,
  operator: Operator,
  found: FoundMessage,
  edit: z.output<typeof Edit>,
): Promise<{ sends: Send[]; notes: string[] }> {
  const original = found.message as QueuedMessage;
  const { metadata, id, clientId, topic, death } = original;
  const before = new Map([...original.tags, ...(metadata ? [[METADATA_HEADER, metadata] as const] : [])]);
  const after = edit.headers ?? before;
  const isEdited = (name: string): boolean => before.get(name) !== after.get(name);
  const body =
    edit.body === undefined ? original.body : bodyOf({ ...edit, body: edit.body }, options.settings.maxBodySize);
  // Only new values are read as a SEND's. An old `expiration` would start again, and an old `expires` may have passed.
  const changed = new Map([...after].filter(([name]) => isEdited(name)));
  const home = { pattern: "queues", name: inHostOf(original.channel, death?.origin ?? original.channel) } as const;
  const frame = await readSend(
    options,
    operator,
    (edit.destination ?? edit.channel) === undefined
      ? { channel: home }
      : { vhost: edit.channel ? undefined : hostOf(original.channel), ...edit },
    changed,
    body,
  );
  const kept = keptPolicy(options, found, [...before.keys(), ...after.keys()].filter(isEdited));

  const sends = sendsOf(frame).map(({ pattern, message: read, policy: asked = {} }): Send => {
    const { channel } = read;
    const tags = [...after.keys()].flatMap((name) => {
      const value = (isEdited(name) ? read : original).tags.get(name);
      return value === undefined ? [] : [[name, value] as const];
    });
    const message = {
      ...{ channel, body, id, clientId },
      metadata: after.get(METADATA_HEADER) ?? "",
      // The user who sent the original did not send this copy.
      tags: Tags.of(tags).withoutLookalikes(USER_TAG),
      isText: original.isText && isUtf8(body),
      topic: pattern === "queues" ? topic : undefined,
    };
    const staysDead = channel !== home.name && (channel === original.channel || holdsDeadLetters(channel));
    const policy: QueuePolicy = {
      ...kept,
      ...Object.fromEntries(Object.entries(asked).filter(([, value]) => value !== undefined)),
      // With the original's id, the copy would be taken for a duplicate and dropped.
      dedupId: undefined,
      eventId: undefined,
      death: pattern === "queues" && staysDead ? death : undefined,
    };
    if (isPastExpiry(policy, policy.deliverAt ?? 0)) refuse(400, "The copy would expire before its delay is over");
    return outgoingOf({ pattern, channel }, message, { policy }, options.services);
  });
  return { sends, notes: frame.notes };
}
