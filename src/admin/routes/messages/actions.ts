// What an operator does to one message, to a selection, or to all.

import { z } from "@hono/zod-openapi";
import { requireFeature } from "../../../broker/capabilities.ts";
import { hostOf, inHostOf } from "../../../broker/channel.ts";
import { BrokerError } from "../../../broker/errors.ts";
import type { MessageAction } from "../../../broker/management/channel-manager.ts";
import { filters } from "../../../broker/management/search.ts";
import { deadLetterChannelOf, holdsDeadLetters, originOfDeadLetters } from "../../../broker/queues/dead-letters.ts";
import { hostFor, refuseIfGone, writableChannelName } from "../../channels/name.ts";
import { refuse } from "../../http/envelope.ts";
import type { OperatorCall, Routes } from "../../http/routes.ts";
import { checkNoneTaken, checkNumbering, noteReturned, readBound, recall, through } from "../../messages/bounds.ts";
import {
  channelParams,
  type DurableChannel,
  filter,
  findOne,
  lookUp,
  queueParams,
  refuseGone,
  refuseHeld,
  sameMessage,
  sequence,
  walk,
} from "../../messages/lookup.ts";
import { whyWaiting } from "../../messages/outcome.ts";
import type { AdminOptions } from "../../options.ts";
import { Affected, type Shape } from "../../shapes/index.ts";

const MessageSelection = z.strictObject({
  sequences: z.array(z.int().min(1)).min(1).max(1000).optional(),
  timestamps: z
    .array(z.iso.datetime())
    .optional()
    .describe("For each sequence. One that names another message by now is skipped"),
  ...filter,
  // An empty search would select everything.
  search: filter.search.unwrap().min(1).optional(),
  through,
});
type MessageSelection = z.output<typeof MessageSelection>;

const target = { to: writableChannelName };
const SUMMARIES = {
  "move back": "Return dead letters, each to the queue that it died in",
  move: "Move messages to the end of another queue",
  "deliver now": "End a delay, or the wait for a retry",
  discard: "Discard a selection",
} as const satisfies Record<MessageAction["kind"], string>;

export function addActions(routes: Routes, options: AdminOptions): void {
  const { channels } = options.broker;

  async function act(
    { operator, audit }: OperatorCall,
    channel: DurableChannel,
    action: MessageAction,
    { sequences, timestamps, through, ...wanted }: MessageSelection,
  ): Promise<Shape<typeof Affected>> {
    const { pattern, name } = channel;
    const to = action.kind === "move" ? action.to : undefined;
    if (sequences && filters(wanted)) refuse(400, "Select by sequences or by a filter, not both");
    if (timestamps && timestamps.length !== sequences?.length) refuse(400, "Give one timestamp for each sequence");
    if (to === name) refuse(400, "to: it must be another queue than the one that the messages are in");
    if (to && hostOf(to) !== hostOf(name)) hostFor(options, operator, "operate", hostOf(to));
    if (to) refuseIfGone(options.broker, to);
    const bound = through === undefined ? undefined : readBound(through);
    const findings = bound?.id === undefined ? undefined : recall(options, bound.id, channel);
    const filterFields = Object.keys(wanted) as (keyof typeof wanted)[];
    if (findings && (sequences || filterFields.some((field) => wanted[field] !== findings.filter[field])))
      refuse(400, "That through names the messages of a count or export, so it goes with no other selection");
    // A message can enter any state but "delayed" at any time, and so come to match after the listing.
    if (bound && !findings && (wanted.state ?? "delayed") !== "delayed")
      refuse(
        400,
        `Other messages may be in the state ${wanted.state} by now. Give sequences, or the through of a count`,
      );
    if (bound) await checkNumbering(options, channel, bound);
    if (findings && action.kind === "discard") await checkNoneTaken(options, findings);
    const total: Shape<typeof Affected> = { count: 0, held: 0, skipped: 0 };
    let behind = 0;
    const apply = async (some: readonly number[] | undefined): Promise<void> => {
      const { count, held, skipped, behindGroup = 0 } = await channels.act(pattern, name, action, some, bound?.last);
      total.count += count;
      total.held = held === null ? null : (total.held ?? 0) + held;
      total.skipped += skipped;
      behind += behindGroup;
    };
    const isPurge = action.kind === "discard" && !sequences && !filters(findings?.filter ?? wanted);
    if (isPurge && !findings) await noteReturned(options, channel, bound?.last);
    const record = (failure?: string): void => {
      const selected = { sequences: sequences?.join(), ...(findings?.filter ?? wanted) };
      const event = isPurge ? "purge" : action.kind.replace(" ", "_");
      audit(event, { pattern, channel: name, to, count: total.count, ...selected, failure });
    };
    try {
      if (findings || filters(wanted) || timestamps)
        requireFeature(options.broker.capabilities, "actions on single messages");
      if (findings) for (const some of findings.batches()) await apply(some);
      else if (timestamps) {
        const same: number[] = [];
        for (const [index, sequence] of (sequences ?? []).entries())
          if (await lookUp(channels, { ...channel, sequence }, timestamps[index])) same.push(sequence);
        total.skipped += timestamps.length - same.length;
        await apply(same);
      } else if (filters(wanted)) {
        for await (const { messages } of walk(channels, channel, wanted, bound?.last))
          if (messages.length > 0) await apply(messages.map(({ message }) => message.sequence));
      } else await apply(sequences);
    } catch (error) {
      // An action that fails may be partly done, so it is audited too, unless the back end could not begin it.
      if (!(error instanceof BrokerError && error.failure === "unsupported")) record((error as Error).message);
      throw error;
    }
    record();
    if (action.kind !== "deliver now" || total.count === 0) return total;
    const inGroups = behind > 0 && `${behind} must wait for earlier messages of the same group`;
    return { ...total, note: [await whyWaiting(options, name), inGroups].filter(Boolean).join(". ") || undefined };
  }

  async function actOnOne(
    call: OperatorCall,
    wanted: DurableChannel & { sequence: number },
    same: z.output<typeof sameMessage>,
    action: MessageAction,
  ): Promise<Shape<typeof Affected>> {
    const { name, sequence } = wanted;
    const { message, state, holder } = await findOne(channels, wanted, same);
    if (action.kind === "move back") {
      const origin = ("death" in message ? message.death?.origin : undefined) ?? originOfDeadLetters(name);
      refuseIfGone(options.broker, inHostOf(name, origin ?? refuse(409, `Message ${sequence} is not a dead letter`)));
    }
    if (state === "held") refuseHeld(sequence, { holder });
    const result = await act(call, wanted, action, { sequences: [sequence] });
    if (result.held) refuseHeld(sequence, {});
    if (result.count > 0) return result;
    if (action.kind === "deliver now" && state === "waiting") refuse(409, `Message ${sequence} is not delayed`);
    refuseGone(name, sequence);
  }

  /** Any queue can be another's dead-letter queue, so a queue with no `dlq.` name is searched for dead letters. */
  async function requireDeadLetters(name: string): Promise<void> {
    if (holdsDeadLetters(name)) return;
    for (let from: number | undefined = 0; from !== undefined; ) {
      const { deaths, next } = await channels.countDeaths(name, from);
      if (deaths.length > 0) return;
      from = next;
    }
    refuse(
      400,
      `${name} is not a dead-letter queue, and holds no dead letters; its own is ${deadLetterChannelOf(name)}`,
    );
  }

  routes.json("DELETE /api/channels/{pattern}/{name}/messages", {
    summary: "Purge a queue or store; unsettled deliveries stay",
    role: "operate",
    params: channelParams,
    query: z.object({ through }),
    answer: Affected,
    handle: ({ params, query, ...call }) => act(call, params, { kind: "discard" }, query),
  });

  routes.json("DELETE /api/channels/{pattern}/{name}/messages/{sequence}", {
    summary: "Discard one message",
    role: "operate",
    params: channelParams.extend({ sequence }),
    query: sameMessage,
    answer: Affected,
    handle: ({ params, query, ...call }) => actOnOne(call, params, query, { kind: "discard" }),
  });

  for (const kind of Object.keys(SUMMARIES) as MessageAction["kind"][]) {
    const verb = kind.replace(" ", "-");
    const extra = (kind === "move" ? target : {}) as typeof target;

    routes.json(`POST /api/channels/queues/{name}/${verb}`, {
      summary: SUMMARIES[kind],
      role: "operate",
      params: queueParams,
      body: MessageSelection.extend(extra),
      isBodyOptional: true,
      answer: Affected,
      async handle({ params: { name }, body: { to, ...selection }, ...call }) {
        const isAll = !selection.sequences && !filters(selection);
        if (isAll && kind === "discard" && !selection.through)
          refuse(400, "Select what to discard, by sequences or a filter; or else purge");
        if (isAll && kind === "move back") await requireDeadLetters(name);
        return act(call, { pattern: "queues", name }, { kind, to }, selection);
      },
    });
    if (kind === "discard") continue;

    routes.json(`POST /api/channels/queues/{name}/messages/{sequence}/${verb}`, {
      summary: SUMMARIES[kind],
      role: "operate",
      params: queueParams.extend({ sequence }),
      query: sameMessage,
      body: z.strictObject(extra),
      isBodyOptional: true,
      answer: Affected,
      handle: ({ params, query, body: { to }, ...call }) =>
        actOnOne(call, { pattern: "queues", ...params }, query, { kind, to }),
    });
  }
}
