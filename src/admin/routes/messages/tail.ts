import { z } from "@hono/zod-openapi";
import { topicFilter } from "../../channels/name.ts";
import { refuse, search } from "../../http/envelope.ts";
import type { Routes } from "../../http/routes.ts";
import { JSON_LINES, stream } from "../../http/streaming.ts";
import { Tail } from "../../messages/tail.ts";
import type { AdminOptions } from "../../options.ts";

const MAX_TAILS = 8;

export function addTail(routes: Routes, options: AdminOptions): void {
  const open = new Set<Tail>();
  // The admin port of a server that steps down stays open, and its topics go silent.
  void options.lost.then(() => {
    for (const tail of open) tail.end("The server no longer serves");
  });

  routes.raw("GET /api/channels/events/{name}/tail", {
    summary: "Watch a topic's events as they pass",
    params: z.object({ name: topicFilter }),
    query: z.object({ search }),
    answer: "JSON lines, each a TailLine",
    async handle({ params: { name }, query: { search }, audit, context }) {
      if (open.size >= MAX_TAILS) refuse(429, `${MAX_TAILS} tails are open already; stop one first`);
      const tail = new Tail(options.outsideClock, search);
      const subscription = options.broker.subscribeToEvents(name, "", tail);
      open.add(tail);
      const onEnd = (): void => {
        open.delete(tail);
        subscription.close();
        tail.end("It was stopped");
      };
      await subscription.live?.catch((error: unknown) => {
        onEnd();
        throw error;
      });
      audit("tail", { pattern: "events", channel: name, search });
      // Without `X-Accel-Buffering`, nginx would hold the lines back until it had a full buffer.
      return stream(context, options.outsideClock, {
        headers: { "Content-Type": JSON_LINES, "X-Accel-Buffering": "no" },
        chunks: tail.lines(),
        onEnd,
      });
    },
  });
}
