import type { AdminApp } from "../http/envelope.ts";
import type { AdminOptions } from "../options.ts";

export function addProbes(app: AdminApp, { broker, lost, connections, group }: AdminOptions): void {
  let isLost = false;
  void lost.then(() => {
    isLost = true;
  });
  app.openapi(
    {
      method: "get",
      path: "/health",
      summary: "Whether the process is alive",
      security: [],
      responses: { 200: { description: "It is" }, 503: { description: "Its storage is lost, and it is stopping" } },
    },
    (context) => (isLost ? context.json({ status: "storage lost" }, 503) : context.json({ status: "ok" })),
  );

  app.openapi(
    {
      method: "get",
      path: "/ready",
      summary: "Whether to send clients here. With ?standby=ok, a standby that could take over at once also gets 200",
      security: [],
      responses: {
        200: { description: "Ready" },
        503: { description: "The back end is away, or the server is draining or standing by" },
      },
    },
    (context) => {
      if (connections.draining) return context.json({ ready: false, reason: "draining" }, 503);
      if (group?.isActive === false)
        return context.json(
          { ready: false, reason: "standby" },
          context.req.query("standby") === "ok" && group.isLevel() ? 200 : 503,
        );
      // A group's load balancer must find the active server even if its disk is full, or no consumer could make room.
      if (!broker.available && !group) return context.json({ ready: false, reason: "back end unavailable" }, 503);
      return context.json({ ready: true });
    },
  );
}
