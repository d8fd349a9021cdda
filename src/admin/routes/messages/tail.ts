import { z } from "@hono/zod-openapi";
import { hostOf } from "../../../broker/channel.ts";
import { topicFilter } from "../../channels/name.ts";
import { refuse, search } from "../../http/envelope.ts";
import type { Routes } from "../../http/routes.ts";
import { JSON_LINES, stream } from "../../http/streaming.ts";
import { Tail } from "../../messages/tail.ts";
import type { AdminOptions } from "../../options.ts";

const MAX_TAILS = 8;

// A browser opens six connections to a server, so six tails that each held one would leave none for anything else.
const tailQuery = z.object({
  search,
  poll: z.string().max(64).optional().describe("An id of your own. The answer then ends at once, and the tail goes on"),
  again: z.literal("true").optional().describe("With `poll`: give the lines that have come since the last answer"),
});

export function addTail(routes: Routes, options: AdminOptions): void {
  const open = new Map<string, Tail>();
  // The admin port of a server that steps down stays open, and its topics go silent.
  void options.lost.then(() => {
    for (const tail of open.values()) tail.end("The server no longer serves");
  });

  routes.raw("GET /api/channels/events/{name}/tail", {
    summary: "Watch a topic's events as they pass",
    role: "inspect",
    params: z.object({ name: topicFilter }),
    query: tailQuery,
    answer: "JSON lines, each a TailLine",
    async handle({ params: { name }, query: { search, poll, again }, operator, audit, context }) {
      const key = JSON.stringify([operator.name, name, poll ?? crypto.randomUUID()]);
      let tail = open.get(key);
      if (!tail) {
        if (again) refuse(410, "The tail has ended, since it was not read for some seconds");
        if (open.size >= MAX_TAILS) refuse(429, `${MAX_TAILS} tails are open already; stop one first`);
        tail = new Tail(options.outsideClock, search, {
          isAllowed: () => operator.anew().may("inspect", hostOf(name)),
          subscribe: (receiver) => options.broker.subscribeToEvents(name, "", receiver),
          onStop: () => open.delete(key),
        });
        open.set(key, tail);
        await tail.live;
        audit("tail", { pattern: "events", channel: name, search });
      }
      // Without `X-Accel-Buffering`, nginx would hold the lines back until it had a full buffer.
      const headers = { "Content-Type": JSON_LINES, "X-Accel-Buffering": "no" };
      if (poll !== undefined) return context.body(await tail.poll(context.req.raw.signal), 200, headers);
      return stream(context, options.outsideClock, { headers, chunks: tail.lines(), onEnd: tail.stop });
    },
  });
}
