import { z } from "@hono/zod-openapi";
import { type AdminApp, FAILURE, whole } from "../http/envelope.ts";
import { queueMetrics, serverMetrics } from "../metrics/series.ts";
import { CONTENT_TYPE, format } from "../metrics/text-format.ts";
import type { AdminOptions } from "../options.ts";

const responses = { 200: { description: "Prometheus's text format" }, default: FAILURE };
const limit = whole.min(1).max(2000).default(200).describe("How many queues");

export function addMetrics(app: AdminApp, options: AdminOptions): void {
  app.openapi({ method: "get", path: "/metrics", summary: "Metrics for Prometheus", responses }, async (context) =>
    context.body(format(await serverMetrics(options)), 200, { "Content-Type": CONTENT_TYPE }),
  );

  app.openapi(
    {
      method: "get",
      path: "/metrics/channels",
      summary: "Metrics of each queue, deepest first",
      request: { query: z.object({ limit }) },
      responses,
    },
    async (context) => {
      const metrics = await queueMetrics(options, context.req.valid("query").limit);
      return context.body(format(metrics), 200, { "Content-Type": CONTENT_TYPE });
    },
  );
}
