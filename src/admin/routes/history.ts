import { z } from "@hono/zod-openapi";
import { PATTERNS } from "../../broker/message.ts";
import { STEP_MS } from "../history/timeline.ts";
import { type AdminApp, answers, success } from "../http/envelope.ts";
import type { AdminOptions } from "../options.ts";
import { ChannelHistory, History } from "../shapes/index.ts";

export function addHistory(app: AdminApp, { history, clock, outsideClock }: AdminOptions): void {
  /** Dated back from now, so that the points stay in order when the system's date is set. */
  function timeline(elapsedTimes: readonly number[]): { step_seconds: number; times: number[] } {
    const origin = clock.now() - outsideClock.elapsed();
    return { step_seconds: STEP_MS / 1000, times: elapsedTimes.map((at) => Math.round((origin + at) / 1000)) };
  }

  app.openapi(
    {
      method: "get",
      path: "/api/history",
      summary: "The last hour's rates, of all protocols together, and backlog",
      responses: answers(History),
    },
    (context) => {
      const { points } = history;
      const answer = {
        ...timeline(points.map((point) => point.at)),
        send_rate: points.map((point) => point.send_rate),
        deliver_rate: points.map((point) => point.deliver_rate),
        settle_rate: points.map((point) => point.settle_rate),
        queued: points.map((point) => point.queued),
        dead_letters: points.map((point) => point.deadLetters),
      };
      return context.json(success(answer), 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/api/channels/{pattern}/{name}/history",
      summary: "A channel's last hour; asking starts it for one that is not among the deepest or busiest",
      request: { params: z.object({ pattern: z.enum(PATTERNS), name: z.string() }) },
      responses: answers(ChannelHistory),
    },
    (context) => {
      const { pattern, name } = context.req.valid("param");
      const { times, ...series } = history.channels.read(pattern, name, outsideClock.elapsed());
      return context.json(success({ ...timeline(times), ...series }), 200);
    },
  );
}
