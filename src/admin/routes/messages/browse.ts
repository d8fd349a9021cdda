import { z } from "@hono/zod-openapi";
import { getExtension } from "hono/utils/mime";
import { requireFeature } from "../../../broker/capabilities.ts";
import {
  type DeathCount,
  type FindQuery,
  infoOf,
  type SearchSlice,
} from "../../../broker/management/channel-manager.ts";
import { filters } from "../../../broker/management/search.ts";
import { refuse, whole } from "../../http/envelope.ts";
import type { Routes } from "../../http/routes.ts";
import { attachment, stream } from "../../http/streaming.ts";
import { boundOf, checkNumbering, Findings, readBound, remember, through } from "../../messages/bounds.ts";
import {
  channelParams,
  type DurableChannel,
  describeMessage,
  filter,
  findOne,
  MAX_PAGE_BYTES,
  max_body_bytes,
  queueParams,
  sameMessage,
  sequence,
  walk,
} from "../../messages/lookup.ts";
import type { AdminOptions } from "../../options.ts";
import { Counted, DeadLetterGroups, KeptMessage, Messages, type Shape } from "../../shapes/index.ts";

/** One request searches this many slices at most, so that its caller sees progress and can stop. */
const MAX_SLICES = 20;
const MAX_GROUPS = 100;
/** Every dead letter may have a different reason. Past this many groups, a new reason only counts among `others`. */
const MAX_COUNTED_GROUPS = 10_000;

const oneMessage = channelParams.extend({ sequence });
const pageQuery = z.object({
  after: whole.min(0).optional().describe("Only messages with a higher sequence"),
  before: whole.min(1).optional().describe("The last messages with a lower sequence"),
  limit: whole.min(1).max(1000).default(50),
  max_body_bytes,
  ...filter,
});

async function readPage(
  options: AdminOptions,
  { pattern, name }: DurableChannel,
  query: FindQuery,
  maxBodyBytes: number,
): Promise<Shape<typeof Messages>> {
  const { channels } = options.broker;
  const bound = boundOf(options, await infoOf(channels, pattern, name));
  const first = await channels.find(pattern, name, query);
  const messages: Shape<typeof KeptMessage>[] = [];
  let [next, scanned, bytes] = [first.next, 0, 0];
  let slice: SearchSlice | undefined = first;
  for (let slices = 1; slice; slices++) {
    for (const found of slice.messages) {
      messages.push(describeMessage(found, maxBodyBytes, query.search));
      bytes += Math.min(found.message.body.length, maxBodyBytes) + found.message.tags.bytes.length;
    }
    scanned += slice.scanned;
    next = slice.next;
    const limit = query.limit - messages.length;
    if (next === undefined || limit === 0 || bytes >= MAX_PAGE_BYTES / 2 || slices === MAX_SLICES) break;
    // If a later slice fails, as at a damaged message, this page ends here and the next page reports the error.
    slice = await channels.find(pattern, name, { ...query, from: next, limit }).catch(() => undefined);
  }
  const { backwards, from } = query;
  const behind = first.anyBehind ? (messages[0]?.sequence ?? from + (backwards ? -1 : 1)) : null;
  return {
    messages: backwards ? messages.reverse() : messages,
    next_after: backwards ? behind : (next ?? null),
    previous_before: backwards ? (next ?? null) : behind,
    scanned,
    out_of_reach: first.outOfReach,
    through: bound,
  };
}

async function groupDeadLetters(
  options: AdminOptions,
  name: string,
  signal: AbortSignal,
): Promise<Shape<typeof DeadLetterGroups>> {
  const { channels } = options.broker;
  const queue = await infoOf(channels, "queues", name);
  const bound = boundOf(options, queue);
  const counts = new Map<string, DeathCount>();
  let [total, outOfReach] = [0, 0];
  for (
    let from: number | undefined = 0;
    from !== undefined && from < (queue?.lastSequence ?? Infinity) && !signal.aborted;
  ) {
    const slice = await channels.countDeaths(name, from);
    for (const death of slice.deaths) {
      const key = `${death.cause ?? ""} ${death.reason ?? ""}`;
      const known = counts.get(key)?.count ?? 0;
      if (known > 0 || counts.size < MAX_COUNTED_GROUPS) counts.set(key, { ...death, count: known + death.count });
      total += death.count;
    }
    [from, outOfReach] = [slice.next, slice.outOfReach];
  }
  const largest = [...counts.values()].sort((a, b) => b.count - a.count).slice(0, MAX_GROUPS);
  return {
    groups: largest.map(({ cause = null, reason = null, count }) => ({ cause, reason, count })),
    others: largest.reduce((rest, { count }) => rest - count, total),
    out_of_reach: outOfReach,
    through: bound,
  };
}

/** A file name's extension, with its dot. A sender chose the type, so the body is served as plain bytes regardless. */
function extensionOf(contentType = ""): string {
  const type = contentType.replace(/;.*/s, "").trim().toLowerCase();
  const extension = getExtension(type) ?? /[+/](json|xml|yaml)$/.exec(type)?.[1] ?? (type.startsWith("text/") && "txt");
  return extension ? `.${extension}` : "";
}

export function addMessages(routes: Routes, options: AdminOptions): void {
  const { channels } = options.broker;

  routes.json("GET /api/channels/{pattern}/{name}/messages", {
    summary: "Browse or search a queue or store without consuming",
    role: "inspect",
    params: channelParams,
    query: pageQuery,
    answer: Messages,
    async handle({ params: channel, query: { after, before, max_body_bytes, ...rest }, audit }) {
      if (after && before) refuse(400, "Give after or before, not both");
      const query = { ...rest, from: before ?? after ?? 0, backwards: before !== undefined };
      const page = await readPage(options, channel, query, max_body_bytes);
      const count = page.messages.length;
      if (count > 0 || !(after && filters(query)))
        audit("browse", { pattern: channel.pattern, channel: channel.name, count, search: rest.search });
      return page;
    },
  });

  routes.json("GET /api/channels/{pattern}/{name}/count", {
    summary: "Count all that match, and remember which they are",
    role: "inspect",
    params: channelParams,
    query: z.object({ ...filter, through }),
    answer: Counted,
    async handle({ params: channel, query: { through, ...wanted }, audit, context }) {
      requireFeature(options.broker.capabilities, "actions on single messages");
      const bound = readBound(
        through ?? (boundOf(options, await infoOf(channels, channel.pattern, channel.name)) as string),
      );
      await checkNumbering(options, channel, bound);
      const findings = new Findings(channel, wanted);
      for await (const { messages } of walk(channels, channel, wanted, bound.last)) {
        context.req.raw.signal.throwIfAborted();
        for (const { message } of messages) findings.add(message.sequence);
      }
      remember(options, findings);
      const { id, count } = findings;
      audit("browse", { pattern: channel.pattern, channel: channel.name, count, search: wanted.search });
      return { count, through: `${bound.last}-${bound.time}-${id}` };
    },
  });

  routes.json("GET /api/channels/{pattern}/{name}/messages/{sequence}", {
    summary: "One message",
    role: "inspect",
    params: oneMessage,
    query: sameMessage.extend({ max_body_bytes }),
    answer: KeptMessage,
    async handle({ params: wanted, query, audit }) {
      const found = await findOne(channels, wanted, query);
      audit("browse", { pattern: wanted.pattern, channel: wanted.name, count: 1 });
      return describeMessage(found, query.max_body_bytes);
    },
  });

  routes.raw("GET /api/channels/{pattern}/{name}/messages/{sequence}/body", {
    summary: "One message's whole body, as it is",
    role: "inspect",
    params: oneMessage,
    query: sameMessage,
    answer: "The bytes",
    async handle({ params: wanted, query, audit, context }) {
      const { body, tags } = (await findOne(channels, wanted, query)).message;
      audit("browse", { pattern: wanted.pattern, channel: wanted.name, count: 1 });
      const name = `message-${wanted.sequence}${extensionOf(tags.get("content-type"))}`;
      return stream(context, options.outsideClock, {
        headers: {
          "Content-Type": "application/octet-stream",
          "Content-Length": String(body.length),
          ...attachment(name),
        },
        chunks: [body],
      });
    },
  });

  routes.json("GET /api/channels/queues/{name}/dead-letters", {
    summary: "A queue's dead letters, counted by cause and reason",
    role: "inspect",
    params: queueParams,
    answer: DeadLetterGroups,
    handle: ({ params, context }) => groupDeadLetters(options, params.name, context.req.raw.signal),
  });
}
