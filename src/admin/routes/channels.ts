import { z } from "@hono/zod-openapi";
import { type ChannelInfo, type ChannelQuery, infoOf } from "../../broker/management/channel-manager.ts";
import { PATTERNS } from "../../broker/message.ts";
import { pause } from "../../broker/primitives/timers.ts";
import { describePurpose } from "../channels/kind.ts";
import { ChannelLooks, MIN_WINDOW_MS } from "../channels/looks.ts";
import { channelName, spellingsOf, writableChannelName } from "../channels/name.ts";
import { settingsOf } from "../channels/settings.ts";
import { type AdminApp, answers, auditOperator, isoTime, paging, refuse, search, success } from "../http/envelope.ts";
import { boundOf, checkNumbering, noteReturned, readBound, through } from "../messages/bounds.ts";
import type { AdminOptions } from "../options.ts";
import { Channel, ChannelSettings, Channels, type Shape } from "../shapes/index.ts";

const pattern = z.enum(PATTERNS);
const order = z.enum(["name", "depth"]).default("name");

function refuseUnknown(name: string): never {
  refuse(404, `${name} has no messages, no consumers and no recent traffic`);
}

export function addChannels(app: AdminApp, options: AdminOptions): void {
  const { broker, clock, outsideClock } = options;
  const looks = new ChannelLooks(clock);

  function describe(channel: ChannelInfo): Shape<typeof Channel> {
    const { oldestTimestamp, lastSentAt } = channel;
    // A gateway's list comes from KubeMQ, which knows nothing of declarations.
    const declaration =
      channel.declaration ?? (channel.pattern === "queues" ? broker.declarations.of(channel.name) : undefined);
    return {
      pattern: channel.pattern,
      name: channel.name,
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

  app.openapi(
    {
      method: "get",
      path: "/api/channels",
      summary: "Channels with their depth, oldest message, rates and consumers",
      request: { query: z.object({ pattern: pattern.optional(), search, order, ...paging }) },
      responses: answers(Channels),
    },
    async (context) => {
      const { search, ...query } = context.req.valid("query");
      return context.json(success(await list({ ...query, spellings: search ? spellingsOf(search) : undefined })), 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/api/channels/{pattern}/{name}",
      summary: "One channel",
      request: { params: z.object({ pattern, name: z.string() }) },
      responses: answers(Channel),
    },
    async (context) => {
      const wanted = context.req.valid("param");
      const [channel] = (await list({ ...wanted, offset: 0, limit: 1 })).channels;
      return context.json(success(channel ?? refuseUnknown(wanted.name)), 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/api/channels/{pattern}/{name}/settings",
      summary: "The settings that apply to a channel, and what gave each",
      request: { params: z.object({ pattern, name: z.string() }) },
      responses: answers(ChannelSettings),
    },
    (context) => {
      const { pattern, name } = context.req.valid("param");
      return context.json(success({ settings: settingsOf(options, pattern, name) }), 200);
    },
  );

  for (const verb of ["pause", "resume"] as const) {
    app.openapi(
      {
        method: "post",
        path: `/api/channels/queues/{name}/${verb}`,
        summary:
          verb === "pause" ? "Stop a queue's deliveries, also past a restart; it still takes messages" : "Undo a pause",
        request: { params: z.object({ name: writableChannelName }) },
        responses: answers(z.null()),
      },
      async (context) => {
        const { name } = context.req.valid("param");
        await broker.channels.setPaused(name, verb === "pause");
        auditOperator(options, context, verb, { channel: name });
        return context.json(success(null), 200);
      },
    );
  }

  app.openapi(
    {
      method: "delete",
      path: "/api/channels/{pattern}/{name}",
      summary:
        "Remove a channel and its messages, but not its pause; a declared queue loses its bindings and its consumers too",
      request: { params: z.object({ pattern, name: channelName }), query: z.object({ through }) },
      responses: answers(z.null()),
    },
    async (context) => {
      const { pattern, name } = context.req.valid("param");
      const { through } = context.req.valid("query");
      const bound = through === undefined ? undefined : readBound(through);
      if (bound && (pattern === "queues" || pattern === "store"))
        await checkNumbering(options, { pattern, name }, bound);
      const { depth, lastSequence } = (await infoOf(broker.channels, pattern, name)) ?? refuseUnknown(name);
      // A channel goes whole or not at all.
      if (bound && (lastSequence === null || lastSequence > bound.last))
        refuse(409, `Nothing was done: ${name} has had more messages since they were counted. Look at it again`);
      if (pattern === "queues") await noteReturned(options, { pattern, name });
      await broker.channels.delete(pattern, name);
      auditOperator(options, context, "delete", { pattern, channel: name, depth: depth ?? undefined });
      return context.json(success(null), 200);
    },
  );
}
