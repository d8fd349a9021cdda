import { Buffer } from "node:buffer";
import { z } from "@hono/zod-openapi";
import type { Broker } from "../../broker/broker.ts";
import { offers } from "../../broker/capabilities.ts";
import {
  ANY_SEGMENTS,
  channelProblem,
  DELAYED_EVENTS,
  existsOnlyIfDeclared,
  isOwn,
  percentEncoded,
  segmentOf,
} from "../../broker/channel.ts";
import { refuse } from "../http/envelope.ts";

/** Enough for the longest STOMP destination with every byte percent-encoded. */
export const MAX_NAME_BYTES = 2048;

/** A channel that can be read or emptied. The names that the server makes have no fixed limit. */
export const channelName = z
  .string()
  .superRefine((name, context) => {
    const message = name === DELAYED_EVENTS ? undefined : channelProblem(name, false);
    if (message) context.addIssue({ code: "custom", message });
  })
  .describe("In KubeMQ's dotted form: /queue/orders/new is orders.new");

/** Sending makes a channel if there is none. */
export const writableChannelName = channelName
  .refine((name) => name !== DELAYED_EVENTS, "only the server puts messages there")
  .refine((name) => isOwn(name) || Buffer.byteLength(name) <= MAX_NAME_BYTES, `it is over ${MAX_NAME_BYTES} bytes`);

/** As a topic is listed, or with `#` for any number of segments. */
export const topicFilter = z
  .string()
  .transform((name) => name.replace(/(?<=^|\.)#(?=$|\.)/g, ANY_SEGMENTS))
  .superRefine((name, context) => {
    const message = channelProblem(name.replace(/(?<=^|\.)\*\*(?=$|\.)/g, "*"), true);
    if (message) context.addIssue({ code: "custom", message });
  })
  .describe("Dotted. `*` is one segment, `>` the rest, and `#` any number");

/** How a name could hold this text, which may be a destination's or a label's, where "·" parts the segments. */
export function spellingsOf(search: string): string[] {
  const dotted = search.replaceAll("/", ".");
  const parts = search.split("·").map((part) => part.trim());
  const asLabel = parts.map((part) => part && segmentOf(part)).join(".");
  const spellings = [search, dotted, dotted.replace(/[ :;]/g, percentEncoded), asLabel].filter(Boolean);
  return [
    ...new Set(spellings.flatMap((each) => [each, each.replace(/#/g, ANY_SEGMENTS), each.replaceAll("#", "%2A%2A")])),
  ];
}

/** A message for such a queue would be dropped, or never read. A gateway knows only its own temporary queues. */
export function refuseIfGone({ capabilities, declarations }: Broker, queue: string): void {
  const isKnown = offers(capabilities, "local storage")
    ? existsOnlyIfDeclared(queue)
    : queue.startsWith(declarations.temporaryPrefix);
  if (isKnown && !declarations.of(queue))
    refuse(404, `The queue ${queue} has gone with its subscription or connection`);
}
