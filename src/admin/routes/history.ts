import { z } from "@hono/zod-openapi";
import { PATTERNS } from "../../broker/message.ts";
import { anyName } from "../channels/name.ts";
import { STEP_MS } from "../history/timeline.ts";
import type { Routes } from "../http/routes.ts";
import type { AdminOptions } from "../options.ts";
import { ChannelHistory, History } from "../shapes/index.ts";

export function addHistory(routes: Routes, { history, clock, outsideClock }: AdminOptions): void {
  /** Each point's date is counted back from now, so that the points stay in order if the system's date is changed. */
  function timeline(elapsedTimes: readonly number[]): { step_seconds: number; times: number[] } {
    const origin = clock.now() - outsideClock.elapsed();
    return { step_seconds: STEP_MS / 1000, times: elapsedTimes.map((at) => Math.round((origin + at) / 1000)) };
  }

  routes.json("GET /api/history", {
    summary: "The last hour's rates, of all protocols together, and backlog",
    role: "monitor",
    answer: History,
    handle() {
      const { points } = history;
      return {
        ...timeline(points.map((point) => point.at)),
        send_rate: points.map((point) => point.send_rate),
        deliver_rate: points.map((point) => point.deliver_rate),
        settle_rate: points.map((point) => point.settle_rate),
        queued: points.map((point) => point.queued),
        dead_letters: points.map((point) => point.deadLetters),
      };
    },
  });

  routes.json("GET /api/channels/{pattern}/{name}/history", {
    summary: "A channel's last hour; asking starts it for one that is not among the deepest or busiest",
    role: "monitor",
    params: z.object({ pattern: z.enum(PATTERNS), name: anyName }),
    answer: ChannelHistory,
    handle({ params: { pattern, name } }) {
      const { times, ...series } = history.channels.read(pattern, name, outsideClock.elapsed());
      return { ...timeline(times), ...series };
    },
  });
}
