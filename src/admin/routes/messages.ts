import { z } from "@hono/zod-openapi";
import type { DurablePattern } from "../../broker/management.ts";
import { originOfDeadLetters, type QueuedMessage, type StoredMessage } from "../../broker/message.ts";
import { channelName } from "../channel-name.ts";
import { describeContent } from "../content.ts";
import { type App, answers, auditOperator, FAILURE, isoTime, refuse, success } from "../envelope.ts";
import type { AdminOptions } from "../options.ts";
import { Affected, type KeptMessage, Messages, type Shape } from "../shapes/index.ts";

const MAX_PAGE_BYTES = 4 * 1024 * 1024;
const PIECE_BYTES = 64 * 1024;

const params = z.object({ pattern: z.enum(["queues", "store"]), name: channelName });
const whole = z.coerce.number().int();
const query = z.object({
  after: whole.min(0).default(0).describe("Only messages with a higher sequence"),
  limit: whole.min(1).max(1000).default(50),
  max_body_bytes: whole.min(0).max(MAX_PAGE_BYTES).default(65_536),
});

/** A sender chooses these, and may name a time that no calendar holds. */
function timeOrNull(time: number | undefined): string | null {
  return time === undefined ? null : isoTime(Math.min(time, Date.UTC(9999, 11, 31)));
}

function describe(message: StoredMessage | QueuedMessage, maxBodyBytes: number): Shape<typeof KeptMessage> {
  const queued = "deliveries" in message ? message : undefined;
  return {
    sequence: message.sequence,
    timestamp: isoTime(message.timestamp),
    client_id: message.clientId || null,
    deliveries: queued?.deliveries ?? null,
    deliver_at: timeOrNull(queued?.policy.deliverAt),
    expires_at: timeOrNull(queued?.policy.expiresAt),
    dead_lettered_from: queued?.death?.origin ?? null,
    topic: message.topic ?? null,
    ...describeContent(message, maxBodyBytes),
  };
}

/** A peer has a deadline for each piece, so a large body in one piece would be cut off on a slow link. */
function inPieces(body: Uint8Array): ReadableStream<Uint8Array> {
  let sent = 0;
  return new ReadableStream({
    pull(stream) {
      if (sent < body.length) stream.enqueue(body.subarray(sent, sent + PIECE_BYTES));
      else stream.close();
      sent += PIECE_BYTES;
    },
  });
}

export function addMessages(app: App, options: AdminOptions): void {
  const { channels } = options.broker;

  /** A page can end early for its size, or before a damaged message, whose error belongs to the next page. */
  function holdsMore(pattern: DurablePattern, name: string, after: number): Promise<boolean> {
    return channels.browse(pattern, name, { after, limit: 1, maxBytes: 1 }).then(
      ({ length }) => length > 0,
      () => true,
    );
  }

  app.openapi(
    {
      method: "get",
      path: "/api/channels/{pattern}/{name}/messages",
      summary: "Browse a queue or store without consuming",
      request: { params, query },
      responses: answers(Messages),
    },
    async (context) => {
      const { pattern, name } = context.req.valid("param");
      const { after, limit, max_body_bytes } = context.req.valid("query");
      const found = await channels.browse(pattern, name, { after, limit: limit + 1, maxBytes: MAX_PAGE_BYTES });
      const messages = found.slice(0, limit).map((message) => describe(message, max_body_bytes));
      const last = messages.at(-1)?.sequence;
      const more = last !== undefined && (found.length > limit || (await holdsMore(pattern, name, last)));
      auditOperator(options, context, "browse", { pattern, channel: name, count: messages.length });
      return context.json(success({ messages, next_after: more ? last : null }), 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/api/channels/{pattern}/{name}/messages/{sequence}/body",
      summary: "One message's whole body, as it is",
      request: { params: params.extend({ sequence: whole.min(1) }) },
      responses: { 200: { description: "The bytes" }, default: FAILURE },
    },
    async (context) => {
      const { pattern, name, sequence } = context.req.valid("param");
      const [message] = await channels.browse(pattern, name, { after: sequence - 1, limit: 1, maxBytes: 1 });
      if (message?.sequence !== sequence) refuse(404, `${name} no longer holds a message ${sequence}`);
      auditOperator(options, context, "browse", { pattern, channel: name, count: 1 });
      return context.body(inPieces(message.body), 200, {
        "Content-Type": "application/octet-stream",
        "Content-Length": String(message.body.length),
        "Content-Disposition": `attachment; filename="message-${sequence}"`,
      });
    },
  );

  app.openapi(
    {
      method: "delete",
      path: "/api/channels/{pattern}/{name}/messages",
      summary: "Purge a queue or store; unsettled deliveries stay",
      request: { params },
      responses: answers(Affected),
    },
    async (context) => {
      const { pattern, name } = context.req.valid("param");
      const count = await channels.purge(pattern, name);
      auditOperator(options, context, "purge", { pattern, channel: name, count });
      return context.json(success({ count }), 200);
    },
  );

  app.openapi(
    {
      method: "post",
      path: "/api/channels/queues/{name}/move-back",
      summary: "Move the dead letters in dlq.<queue> back to <queue>",
      request: { params: z.object({ name: channelName }) },
      responses: answers(Affected),
    },
    async (context) => {
      const { name } = context.req.valid("param");
      if (!originOfDeadLetters(name)) refuse(400, `${name} is not a dead-letter queue; its own is dlq.${name}`);
      const count = await channels.restoreDeadLetters(name);
      auditOperator(options, context, "move_back", { channel: name, count });
      return context.json(success({ count }), 200);
    },
  );
}
