// One search through many queues and stores.
import { z } from "@hono/zod-openapi";
import { offers } from "../../../broker/capabilities.ts";
import { channelProblem, hasWildcard, localNameOf, prefixOfHost } from "../../../broker/channel.ts";
import { ChannelTrie } from "../../../broker/channel-trie.ts";
import type { ChannelInfo } from "../../../broker/management/channel-manager.ts";
import { originOfDeadLetters } from "../../../broker/queues/dead-letters.ts";
import { shownNameOf } from "../../../broker/shown-name.ts";
import { hostFor, vhost } from "../../channels/name.ts";
import { refuse, whole } from "../../http/envelope.ts";
import type { Routes } from "../../http/routes.ts";
import { type DurableChannel, describeMessage, filter, MAX_PAGE_BYTES, max_body_bytes } from "../../messages/lookup.ts";
import type { AdminOptions } from "../../options.ts";
import { Matches, type Shape } from "../../shapes/index.ts";

/** One request goes through this many channels, and for this long, so that its caller sees progress and can stop. */
const MAX_CHANNELS = 1000;
const LONGEST_MS = 500;
const GATEWAYS_REACH = "A gateway searches the head of each queue, and the stores that its own clients have used";
const CURSOR = /^(\w+)\/(\d{1,15})\/(.+)$/s;

const searchQuery = z.object({
  ...filter,
  channels: z.string().max(512).default(">").describe("Dotted, with `*` and `>`. A queue's dead letters count as its"),
  pattern: z.enum(["queues", "store"]).optional().describe("Both, if left out"),
  vhost: vhost.describe("All that you may read, if left out"),
  cursor: z.string().regex(CURSOR, "give the `next` of the page before").optional(),
  limit: whole.min(1).max(1000).default(50),
  max_body_bytes,
});

/** Whether a channel is among `names`, and may hold anything. */
function searchable(names: string): (channel: ChannelInfo) => channel is ChannelInfo & DurableChannel {
  const problem = channelProblem(names, true);
  if (problem) refuse(400, `channels: ${problem}`);
  const trie = new ChannelTrie<true>();
  trie.add(names, true);
  return (channel): channel is ChannelInfo & DurableChannel => {
    const { pattern, depth, delayed } = channel;
    const name = localNameOf(channel.name);
    if ((pattern !== "queues" && pattern !== "store") || (depth === 0 && !delayed) || hasWildcard(name)) return false;
    return [name, originOfDeadLetters(name) ?? name].some((each) => trie.match(each).length > 0);
  };
}

export function addSearch(routes: Routes, options: AdminOptions): void {
  const { broker, outsideClock: clock } = options;

  routes.json("GET /api/search", {
    summary: "Search many queues and stores, dead letters included, without consuming",
    role: "inspect",
    query: searchQuery,
    answer: Matches,
    async handle({ query: { channels: names, pattern, vhost, cursor, limit, max_body_bytes, ...wanted }, ...call }) {
      const isSearched = searchable(names);
      const hosts = vhost
        ? [prefixOfHost(hostFor(options, call.operator, "inspect", vhost))]
        : call.operator.prefixesFor("inspect");
      const [, firstPattern = "", sequence = 0, from] = CURSOR.exec(cursor ?? "") ?? [];
      const endsAt = clock.elapsed() + LONGEST_MS;
      const { channels } = await broker.channels.list({ pattern, hosts, from, offset: 0, limit: MAX_CHANNELS + 1 });
      const page: Shape<typeof Matches> = { matches: [], next: null, scanned: 0, out_of_reach: 0 };
      if (!offers(broker.capabilities, "local storage")) page.note = GATEWAYS_REACH;
      let [slices, bytes] = [0, 0];
      if (!cursor) call.audit("search", { channels: names, pattern, vhost, ...wanted });

      // The list is in order of name and then of pattern, so a cursor is those two and a sequence.
      for (const [index, channel] of channels.entries()) {
        const { pattern, name } = channel;
        if (name === from && pattern < firstPattern) continue;
        if (index === MAX_CHANNELS) return { ...page, next: `${pattern}/0/${name}` };
        if (!isSearched(channel)) continue;
        let after: number | undefined = name === from && pattern === firstPattern ? Number(sequence) : 0;
        while (after !== undefined) {
          const room = limit - page.matches.length;
          if (room === 0 || bytes >= MAX_PAGE_BYTES / 2 || (slices++ > 0 && clock.elapsed() > endsAt))
            return { ...page, next: `${pattern}/${after}/${name}` };
          const slice = await broker.channels.find(channel.pattern, name, { ...wanted, from: after, limit: room });
          for (const found of slice.messages) {
            const message = describeMessage(found, max_body_bytes, wanted.search);
            page.matches.push({ pattern: channel.pattern, channel: shownNameOf(name), ...message });
            bytes += message.body.length + found.message.tags.bytes.length;
          }
          const count = slice.messages.length;
          if (count > 0) call.audit("browse", { pattern, channel: name, count, search: wanted.search });
          page.scanned += slice.scanned;
          if (after === 0) page.out_of_reach += slice.outOfReach;
          after = slice.next;
        }
      }
      return page;
    },
  });
}
