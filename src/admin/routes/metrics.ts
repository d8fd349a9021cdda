import { z } from "@hono/zod-openapi";
import { whole } from "../http/envelope.ts";
import type { Routes } from "../http/routes.ts";
import { queueMetrics, serverMetrics } from "../metrics/series.ts";
import { CONTENT_TYPE, format } from "../metrics/text-format.ts";
import type { AdminOptions } from "../options.ts";

const answer = "Prometheus's text format";
const headers = { "Content-Type": CONTENT_TYPE };
const limit = whole.min(1).max(2000).default(200).describe("How many queues");

export function addMetrics(routes: Routes, options: AdminOptions): void {
  routes.raw("GET /metrics", {
    summary: "Metrics for Prometheus",
    role: "monitor",
    answer,
    handle: async ({ context, operator }) => context.body(format(await serverMetrics(options, operator)), 200, headers),
  });

  routes.raw("GET /metrics/channels", {
    summary: "Metrics of each queue, deepest first",
    role: "monitor",
    query: z.object({ limit }),
    answer,
    handle: async ({ query, context, operator }) =>
      context.body(format(await queueMetrics(options, operator, query.limit)), 200, headers),
  });
}
