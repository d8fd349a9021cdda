// Edit a message and send it again.
import { z } from "@hono/zod-openapi";
import type { Send } from "../../../broker/broker.ts";
import { requireSelections } from "../../../broker/capabilities.ts";
import { DEFAULT_PRIORITY, type QueuedMessage } from "../../../broker/message.ts";
import { METADATA_HEADER } from "../../../session/headers/vocabulary.ts";
import { type AdminApp, answers, auditOperator, jsonBody, refuse, success } from "../../http/envelope.ts";
import { findOne, queueParams, refuseHeld, sameMessage, sequence } from "../../messages/lookup.ts";
import { bodyOf } from "../../messages/outgoing.ts";
import { destinationsOf, Frame, frameOf, publish, sendsOf } from "../../messages/publishing.ts";
import type { AdminOptions } from "../../options.ts";
import { Sent } from "../../shapes/index.ts";

const Edit = Frame.extend({ body: z.string().optional(), keep_original: z.boolean().default(false) });

function copiesOf(
  options: AdminOptions,
  original: QueuedMessage,
  edit: z.output<typeof Edit>,
): { sends: Send[]; notes: string[] } {
  const { headers, body, encoding, destination, channel } = edit;
  const { metadata, tags, isText, topic, policy, death } = original;
  const frame = frameOf(
    options,
    headers ?? new Map([...tags, ...(metadata ? [[METADATA_HEADER, metadata] as const] : [])]),
    body === undefined ? original.body : bodyOf({ body, encoding }, options.settings.maxBodySize),
  );
  const home = { pattern: "queues", name: death?.origin ?? original.channel } as const;
  const destinations = destinationsOf(frame, (destination ?? channel) === undefined ? { channel: home } : edit);
  // An imported message has these with no header to say so.
  const ordering = headers
    ? {}
    : { priority: policy.priority === DEFAULT_PRIORITY ? undefined : policy.priority, group: policy.group };
  const sends = sendsOf(frame, destinations, { isText }).map((send): Send => {
    if (send.pattern !== "queues") return send;
    const { priority = ordering.priority, group = ordering.group } = send.policy ?? {};
    // Taken for a duplicate, the copy would be dropped.
    return {
      ...send,
      message: { ...send.message, topic },
      policy: { ...send.policy, priority, group, dedupId: undefined },
    };
  });
  return { sends, notes: frame.notes };
}

export function addResend(app: AdminApp, options: AdminOptions): void {
  const { channels } = options.broker;
  const underWay = new Set<string>();

  app.openapi(
    {
      method: "post",
      path: "/api/channels/queues/{name}/messages/{sequence}/resend",
      summary: "Send a changed copy, by default to where a dead letter came from, and then discard the original",
      request: { params: queueParams.extend({ sequence }), query: sameMessage, body: jsonBody(Edit) },
      responses: answers(Sent),
    },
    async (context) => {
      const { name, sequence } = context.req.valid("param");
      const edit = context.req.valid("json");
      const discard = async (sequences: number[]): Promise<number> =>
        (await channels.act("queues", name, { kind: "discard" }, sequences)).count;
      const key = `${sequence} ${name}`;
      if (underWay.has(key)) refuse(409, `Message ${sequence} is being sent again already`);
      underWay.add(key);
      try {
        if (!edit.keep_original) requireSelections(options.broker.capabilities);
        const found = await findOne(channels, { pattern: "queues", name, sequence }, context.req.valid("query"));
        if (found.state === "held" && !edit.keep_original) refuseHeld(sequence, found);
        const { sends, notes } = copiesOf(options, found.message as QueuedMessage, edit);
        // In this order, a crash between the two leaves both and never neither.
        const sent = await publish(options, context, sends);
        const isSafe = sends.some(({ pattern, policy }) => pattern !== "events" && !policy?.nowOrNever);
        const discarded = !edit.keep_original && isSafe && (await discard([sequence]).catch(() => 0)) === 1;
        const why = isSafe
          ? "a consumer may have taken it meanwhile"
          : "the copy is not kept, and may have reached nobody";
        if (!edit.keep_original && !discarded) notes.push(`The original was not discarded: ${why}.`);
        auditOperator(options, context, "resend", { channel: name, sequence, discarded });
        return context.json(success({ ...sent, notes }), 200);
      } finally {
        underWay.delete(key);
      }
    },
  );
}
