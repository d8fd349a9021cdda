import { z } from "@hono/zod-openapi";
import { topicFilter } from "../../channels/name.ts";
import { type AdminApp, auditOperator, FAILURE, refuse, search } from "../../http/envelope.ts";
import { JSON_LINES, linesOf, stream } from "../../http/streaming.ts";
import { Tail } from "../../messages/tail.ts";
import type { AdminOptions } from "../../options.ts";
import { TailLine } from "../../shapes/index.ts";

const MAX_TAILS = 8;

export function addTail(app: AdminApp, options: AdminOptions): void {
  let open = 0;
  // The registry's `register` throws for a schema that was made before `@hono/zod-openapi` loaded, as a shape can be.
  const lineSchema: object = z.toJSONSchema(TailLine, { io: "input" });
  app.openAPIRegistry.registerComponent("schemas", "TailLine", lineSchema);

  app.openapi(
    {
      method: "get",
      path: "/api/channels/events/{name}/tail",
      summary: "Watch a topic's events as they pass",
      request: { params: z.object({ name: topicFilter }), query: z.object({ search }) },
      responses: {
        200: { description: "JSON lines, each a TailLine" },
        default: FAILURE,
      },
    },
    async (context) => {
      const { name } = context.req.valid("param");
      const { search } = context.req.valid("query");
      if (open >= MAX_TAILS) refuse(429, `${MAX_TAILS} tails are open already; stop one first`);
      const tail = new Tail(options.outsideClock, search);
      const subscription = options.broker.subscribeToEvents(name, "", tail);
      open++;
      const onEnd = (): void => {
        open--;
        subscription.close();
        tail.end("It was stopped");
      };
      await subscription.live?.catch((error: unknown) => {
        onEnd();
        throw error;
      });
      auditOperator(options, context, "tail", { pattern: "events", channel: name, search });
      async function* chunks(): AsyncIterable<Uint8Array> {
        for await (const lines of tail.batches()) yield linesOf(lines);
      }
      // The second header stops nginx from gathering the lines.
      return stream(context, options.outsideClock, {
        headers: { "Content-Type": JSON_LINES, "X-Accel-Buffering": "no" },
        chunks: chunks(),
        onEnd,
      });
    },
  );
}
