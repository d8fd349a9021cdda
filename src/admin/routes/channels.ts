import { z } from "@hono/zod-openapi";
import { hostOf } from "../../broker/channel.ts";
import { type ChannelInfo, type ChannelQuery, infoOf } from "../../broker/management/channel-manager.ts";
import { PATTERNS } from "../../broker/message.ts";
import { pause } from "../../broker/primitives/timers.ts";
import { shownNameOf } from "../../broker/shown-name.ts";
import { describePurpose } from "../channels/kind.ts";
import { ChannelLooks, MIN_WINDOW_MS } from "../channels/looks.ts";
import {
  anyName,
  channelName,
  hostFor,
  prefixesIn,
  spellingsOf,
  vhost,
  writableChannelName,
} from "../channels/name.ts";
import { settingsOf } from "../channels/settings.ts";
import { isoTime, paging, refuse, search } from "../http/envelope.ts";
import type { Routes } from "../http/routes.ts";
import { boundOf, checkNumbering, noteReturned, readBound, through } from "../messages/bounds.ts";
import type { AdminOptions } from "../options.ts";
import { Channel, ChannelSettings, Channels, type Shape } from "../shapes/index.ts";

const pattern = z.enum(PATTERNS);
const order = z.enum(["name", "depth"]).default("name");

function refuseUnknown(name: string): never {
  refuse(404, `${name} has no messages, no consumers and no recent traffic`);
}

export function addChannels(routes: Routes, options: AdminOptions): void {
  const { broker, clock, outsideClock } = options;
  const looks = new ChannelLooks(clock);

  function describe(channel: ChannelInfo): Shape<typeof Channel> {
    const { oldestTimestamp, lastSentAt } = channel;
    // A gateway's list comes from KubeMQ, which knows nothing of declarations.
    const declaration =
      channel.declaration ?? (channel.pattern === "queues" ? broker.declarations.of(channel.name) : undefined);
    return {
      pattern: channel.pattern,
      name: shownNameOf(channel.name),
      vhost: hostOf(channel.name),
      depth: channel.depth,
      bytes: channel.bytes,
      delayed: channel.delayed,
      oldest_age_seconds: oldestTimestamp === null ? null : Math.max(clock.now() - oldestTimestamp, 0) / 1000,
      first_sequence: channel.firstSequence,
      last_sequence: channel.lastSequence,
      through: boundOf(options, channel),
      paused: channel.isPaused === true,
      consumers: channel.consumers,
      unsettled: channel.unsettled,
      sent: channel.sent,
      sent_bytes: channel.sentBytes,
      delivered: channel.delivered,
      expired: channel.expired,
      refused: channel.refused,
      last_sent_at: lastSentAt === null ? null : isoTime(lastSentAt),
      ...looks.ratesOf(channel),
      ...describePurpose(channel, declaration),
    };
  }

  async function look(query: ChannelQuery): Promise<Shape<typeof Channels>> {
    const { channels, total } = await broker.channels.list(query);
    return { channels: channels.map(describe), total };
  }

  /** A rate needs two looks at a channel. A caller who polls has had the first look already, and does not wait. */
  async function list(query: ChannelQuery): Promise<Shape<typeof Channels>> {
    const first = await look(query);
    if (first.channels.every((channel) => channel.send_rate !== null && channel.deliver_rate !== null)) return first;
    await pause(outsideClock, MIN_WINDOW_MS + 10);
    return look(query);
  }

  routes.json("GET /api/channels", {
    summary: "Channels with their depth, oldest message, rates and consumers",
    role: "monitor",
    query: z.object({ pattern: pattern.optional(), vhost, search, order, ...paging }),
    answer: Channels,
    handle: ({ query: { search, vhost, ...query }, operator }) =>
      list({
        ...query,
        hosts: prefixesIn(options, operator, "monitor", vhost),
        spellings: search ? spellingsOf(search) : undefined,
      }),
  });

  routes.json("GET /api/channels/{pattern}/{name}", {
    summary: "One channel",
    role: "monitor",
    params: z.object({ pattern, name: anyName }),
    answer: Channel,
    async handle({ params: wanted }) {
      const [channel] = (await list({ ...wanted, offset: 0, limit: 1 })).channels;
      return channel ?? refuseUnknown(wanted.name);
    },
  });

  routes.json("GET /api/channels/{pattern}/{name}/settings", {
    summary: "The settings that apply to a channel, and what gave each",
    role: "monitor",
    params: z.object({ pattern, name: anyName }),
    answer: ChannelSettings,
    handle: ({ params }) => ({ settings: settingsOf(options, params.pattern, params.name) }),
  });

  for (const verb of ["pause", "resume"] as const) {
    routes.json(`POST /api/channels/queues/{name}/${verb}`, {
      summary:
        verb === "pause" ? "Stop a queue's deliveries, also past a restart; it still takes messages" : "Undo a pause",
      role: "operate",
      params: z.object({ name: writableChannelName }),
      answer: z.null(),
      async handle({ params: { name }, operator, audit }) {
        if (verb === "pause") hostFor(options, operator, "operate", hostOf(name));
        await broker.channels.setPaused(name, verb === "pause");
        audit(verb, { channel: name });
        return null;
      },
    });
  }

  routes.json("DELETE /api/channels/{pattern}/{name}", {
    summary:
      "Remove a channel and its messages, but not its pause; a declared queue loses its bindings and its consumers too",
    role: "operate",
    params: z.object({ pattern, name: channelName }),
    query: z.object({ through }),
    answer: z.null(),
    async handle({ params: { pattern, name }, query: { through }, audit }) {
      const bound = through === undefined ? undefined : readBound(through);
      if (bound && (pattern === "queues" || pattern === "store"))
        await checkNumbering(options, { pattern, name }, bound);
      const { depth, lastSequence } = (await infoOf(broker.channels, pattern, name)) ?? refuseUnknown(name);
      // A channel cannot be removed in part, so a message beyond the bound stops the whole removal.
      if (bound && (lastSequence === null || lastSequence > bound.last))
        refuse(409, `Nothing was done: ${name} has had more messages since they were counted. Look at it again`);
      if (pattern === "queues") await noteReturned(options, { pattern, name });
      await broker.channels.delete(pattern, name);
      audit("delete", { pattern, channel: name, depth: depth ?? undefined });
      return null;
    },
  });
}
