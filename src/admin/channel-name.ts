import { Buffer } from "node:buffer";
import { z } from "@hono/zod-openapi";
import { channelProblem } from "../broker/channel.ts";

const MAX_NAME_BYTES = 1024;

/** A channel that can be read or written. */
export const channelName = z
  .string()
  .superRefine((name, context) => {
    const problem = Buffer.byteLength(name) > MAX_NAME_BYTES ? `it is over ${MAX_NAME_BYTES} bytes` : undefined;
    const message = problem ?? channelProblem(name, false);
    if (message) context.addIssue({ code: "custom", message });
  })
  .describe("In KubeMQ's dotted form: /queue/orders/new is orders.new");
