import { Buffer } from "node:buffer";
import { z } from "@hono/zod-openapi";
import type { Message } from "../../broker/message.ts";
import { withOrdering } from "../../broker/queue-tags.ts";
import { Tags, USER_TAG } from "../../broker/tags.ts";
import { writableChannelName } from "../channel-name.ts";
import { describeContent } from "../content.ts";
import { type App, answers, auditOperator, jsonBody, refuse, success } from "../envelope.ts";
import type { AdminOptions } from "../options.ts";
import { Reply } from "../shapes/index.ts";

// What a STOMP sender may put on a message, so that every subscriber can read what an operator sends.
const MAX_TAGS = 32;
const MAX_VALUE_BYTES = 4096;
const MAX_HEADER_BYTES = 8192;
const MAX_REPLY_BYTES = 1024 * 1024;

const headerValue = z
  .string()
  .refine((text) => Buffer.byteLength(text) <= MAX_VALUE_BYTES, `it is over ${MAX_VALUE_BYTES} bytes`)
  .refine((text) => !text.includes("\0"), "a header cannot hold NUL");

// Through a Map, because a zod record leaves out the name `__proto__`.
const tags = z
  .preprocess(
    (given) => (given && typeof given === "object" && !Array.isArray(given) ? new Map(Object.entries(given)) : given),
    z
      .map(headerValue.min(1, "a name cannot be empty"), headerValue, "expected an object whose values are text")
      .max(MAX_TAGS, `a message may have ${MAX_TAGS} at most`),
  )
  .openapi({ type: "object", additionalProperties: { type: "string" }, maxProperties: MAX_TAGS });

const Outgoing = z.strictObject({
  body: z.string().default(""),
  encoding: z.enum(["utf8", "base64"]).default("utf8"),
  tags: tags.optional(),
  metadata: headerValue.default(""),
});

export function addSending(app: App, options: AdminOptions): void {
  const { broker, settings } = options;
  const longestMs = settings.rpcTimeoutSeconds * 1000;

  function compose(channel: string, { metadata, tags = new Map(), ...given }: z.output<typeof Outgoing>): Message {
    const text = given.encoding === "base64" ? given.body.replace(/\s/g, "") : given.body;
    if (given.encoding === "base64" && !z.base64().safeParse(text).success) refuse(400, "body: it is not base64");
    const body = Buffer.from(text, given.encoding);
    if (body.length > settings.maxBodySize) {
      refuse(413, `The body is over CONNECTORS_STOMP_MAX_BODY_SIZE, which is ${settings.maxBodySize} bytes`);
    }
    if (Buffer.byteLength([metadata, ...tags].flat().join(":")) > MAX_HEADER_BYTES) {
      refuse(413, `The tags and metadata are over ${MAX_HEADER_BYTES} bytes together`);
    }
    return { channel, metadata, tags: Tags.of(tags).withoutLookalikes(USER_TAG), body };
  }

  app.openapi(
    {
      method: "post",
      path: "/api/channels/{pattern}/{name}/messages",
      summary: "Publish; the answer means what a RECEIPT does",
      request: {
        params: z.object({ pattern: z.enum(["queues", "events", "store"]), name: writableChannelName }),
        body: jsonBody(Outgoing),
      },
      responses: answers(z.null()),
    },
    async (context) => {
      const { pattern, name } = context.req.valid("param");
      const message = compose(name, context.req.valid("json"));
      if (pattern === "queues") await broker.enqueue(...withOrdering(message, broker.queueRules.of(name)));
      else if (pattern === "store") await broker.storeEvent(message);
      else await broker.publishEvent(message);
      auditOperator(options, context, "publish", { pattern, channel: name, bytes: message.body.length });
      return context.json(success(null), 200);
    },
  );

  app.openapi(
    {
      method: "post",
      path: "/api/channels/{pattern}/{name}/requests",
      summary: "Send a command or query and wait for its response; 504 if none comes",
      request: {
        params: z.object({ pattern: z.enum(["commands", "queries"]), name: writableChannelName }),
        body: jsonBody(Outgoing.extend({ timeout_ms: z.int().min(1).max(longestMs).default(longestMs) })),
      },
      responses: answers(Reply),
    },
    async (context) => {
      const { pattern, name } = context.req.valid("param");
      const given = context.req.valid("json");
      const request = { ...compose(name, given), pattern, timeoutMs: given.timeout_ms };
      // Before the answer, since a command can take effect and still time out.
      auditOperator(options, context, "request", { pattern, channel: name, bytes: request.body.length });
      const pending = broker.request(request);
      context.req.raw.signal.addEventListener("abort", () => pending.abandon());
      const response = await pending.answer;
      if (!response) refuse(502, "The back end gave no response");
      const { executed, error } = response;
      return context.json(success({ executed, error, ...describeContent(response, MAX_REPLY_BYTES) }), 200);
    },
  );
}
