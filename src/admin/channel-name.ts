import { Buffer } from "node:buffer";
import { z } from "@hono/zod-openapi";
import { channelProblem, isOwn } from "../broker/channel.ts";

/** Enough for the longest STOMP destination with every byte percent-encoded. */
const MAX_NAME_BYTES = 2048;

/** A channel that can be read or emptied. The names that the server makes have no fixed limit. */
export const channelName = z
  .string()
  .superRefine((name, context) => {
    const message = channelProblem(name, false);
    if (message) context.addIssue({ code: "custom", message });
  })
  .describe("In KubeMQ's dotted form: /queue/orders/new is orders.new");

/** Sending makes a channel if there is none. */
export const writableChannelName = channelName.refine(
  (name) => isOwn(name) || Buffer.byteLength(name) <= MAX_NAME_BYTES,
  `it is over ${MAX_NAME_BYTES} bytes`,
);
