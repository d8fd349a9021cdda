import { z } from "zod";
import { EXCHANGE_TYPES } from "../../broker/router.ts";
import { count } from "./basics.ts";

export const Routing = z.object({
  vhosts: z.array(z.string()).describe("Every virtual host"),
  exchanges: z.array(
    z.object({
      name: z.string(),
      type: z.enum(EXCHANGE_TYPES),
      internal: z.boolean(),
      alternate: z.string().nullable().describe("The exchange that gets what matches nothing here"),
      unroutable: count.describe("Messages sent to it that reached no queue and no subscriber"),
    }),
  ),
  bindings: z.array(
    z.object({
      source: z.string(),
      destination: z.string().describe("An exchange, or a queue as it is listed"),
      destination_type: z.enum(["queue", "exchange"]),
      key: z.string().describe("The binding key, or the headers to match"),
    }),
  ),
  queues: z
    .array(z.object({ name: z.string(), dead_letter_exchange: z.string().nullable() }))
    .describe("Those that are bound"),
});

export const Route = z.object({
  exchanges: z.array(z.string()).describe("Those that the message passes through"),
  queues: z.array(z.string()),
  subscribers: z
    .boolean()
    .describe("Whether it would reach any subscriber of those exchanges; a gateway knows only its own"),
});
