import type { App } from "../envelope.ts";
import type { AdminOptions } from "../options.ts";

export function addProbes(app: App, { broker, connections }: AdminOptions): void {
  app.openapi(
    {
      method: "get",
      path: "/health",
      summary: "Whether the process is alive",
      security: [],
      responses: { 200: { description: "It is" } },
    },
    (context) => context.json({ status: "ok" }),
  );

  app.openapi(
    {
      method: "get",
      path: "/ready",
      summary: "Whether to send clients here",
      security: [],
      responses: {
        200: { description: "Ready" },
        503: { description: "The back end is away, or the server is draining" },
      },
    },
    (context) => {
      if (connections.draining) return context.json({ ready: false, reason: "draining" }, 503);
      if (!broker.available) return context.json({ ready: false, reason: "back end unavailable" }, 503);
      return context.json({ ready: true });
    },
  );
}
