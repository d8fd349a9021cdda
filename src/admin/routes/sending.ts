import { z } from "@hono/zod-openapi";
import type { Context } from "hono";
import { type Send, send } from "../../broker/broker.ts";
import { isPastExpiry } from "../../broker/fate.ts";
import { type Message, PATTERNS, type Request, type RequestPattern } from "../../broker/message.ts";
import { Tags, USER_TAG } from "../../broker/tags.ts";
import type { Destination } from "../../session/destinations/destination.ts";
import { parseWholeNumber } from "../../session/header-values.ts";
import { OperatorSend } from "../../session/operator-send.ts";
import { METADATA_HEADER } from "../../session/tags.ts";
import { MAX_NAME_BYTES, writableChannelName } from "../channel-name.ts";
import { describeContent } from "../content.ts";
import {
  type App,
  answers,
  auditOperator,
  type Environment,
  jsonBody,
  refuse,
  success,
  timeOrNull,
} from "../envelope.ts";
import { findOne, queueParams, refuseHeld, sameMessage, sequence } from "../kept-messages.ts";
import type { AdminOptions } from "../options.ts";
import { bodyOf, checkHeaderSize, encoding, headerMap, headerValue } from "../outgoing.ts";
import { Reply, Sent, type Shape } from "../shapes/index.ts";

const MAX_REPLY_BYTES = 1024 * 1024;

const content = { body: z.string().default(""), encoding };
/** In KubeMQ's terms. */
const Outgoing = z.strictObject({ ...content, tags: headerMap(32).optional(), metadata: headerValue.default("") });
/** In STOMP's. */
const Frame = z.strictObject({
  ...content,
  destination: z.string().optional().describe("As in a SEND"),
  channel: z
    .strictObject({ pattern: z.enum(PATTERNS), name: writableChannelName })
    .optional()
    .describe("In place of `destination`: a channel as it is listed"),
  headers: headerMap(60).optional(),
});
const Edit = Frame.extend({ body: z.string().optional(), keep_original: z.boolean().default(false) });

function destinationsOf(
  frame: OperatorSend,
  { destination, channel }: Pick<z.output<typeof Frame>, "destination" | "channel">,
): Destination[] {
  if (channel && destination === undefined) return [frame.destinationFor(channel.pattern, channel.name)];
  if (channel || destination === undefined) refuse(400, "Give either a destination or a channel");
  return frame.destinationsIn(destination, MAX_NAME_BYTES);
}

function isRequest(pattern: string): pattern is RequestPattern {
  return pattern === "commands" || pattern === "queries";
}

export function addSending(app: App, options: AdminOptions): void {
  const { broker, settings, services, monitor, clock } = options;
  const longestMs = settings.rpcTimeoutSeconds * 1000;
  const timeout_ms = z.int().min(1).max(longestMs).optional().describe("For a command or query");

  function compose(channel: string, { metadata, tags = new Map(), ...given }: z.output<typeof Outgoing>): Message {
    const body = bodyOf(given, settings.maxBodySize);
    checkHeaderSize([[metadata], ...tags], "tags and metadata");
    return { channel, metadata, tags: Tags.of(tags).withoutLookalikes(USER_TAG), body };
  }

  function frameOf(headers: ReadonlyMap<string, string>, body: Uint8Array): OperatorSend {
    checkHeaderSize(headers, "headers");
    return new OperatorSend(services, headers, body);
  }

  function outgoingOf(frame: OperatorSend, destinations: readonly Destination[], isText: boolean | undefined): Send[] {
    return destinations.map((destination) => {
      const { pattern } = destination;
      if (isRequest(pattern)) refuse(400, "A command or query can only be sent alone, with POST /api/send");
      const outgoing = frame.outgoing(pattern as Send["pattern"], { ...frame.messageTo(destination), isText });
      if (isPastExpiry(outgoing.policy ?? {}, clock.now()))
        refuse(400, "By its headers, the message has expired already");
      return outgoing;
    });
  }

  async function publish(
    context: Context<Environment>,
    sends: readonly Send[],
  ): Promise<Omit<Shape<typeof Sent>, "notes">> {
    await (sends.length === 1 ? send(broker, sends[0] as Send) : broker.commit(sends, []));
    monitor.counters.sentByApi += sends.length;
    for (const { pattern, message } of sends)
      auditOperator(options, context, "publish", { pattern, channel: message.channel, bytes: message.body.length });
    return {
      channels: sends.map(({ pattern, message }) => ({ pattern, name: message.channel })),
      deliver_at: timeOrNull(sends.find(({ policy }) => policy?.deliverAt)?.policy?.deliverAt),
      reply: null,
    };
  }

  async function ask(context: Context<Environment>, request: Request): Promise<Shape<typeof Reply>> {
    const { pattern, channel, body } = request;
    // Before the answer, since a command can take effect and still time out.
    auditOperator(options, context, "request", { pattern, channel, bytes: body.length });
    const pending = broker.request(request);
    monitor.counters.sentByApi++;
    context.req.raw.signal.addEventListener("abort", () => pending.abandon());
    const response = await pending.answer;
    if (!response) refuse(502, "The back end gave no response");
    const { executed, error } = response;
    return { executed, error, ...describeContent(response, MAX_REPLY_BYTES) };
  }

  /** A gateway cannot see the responders that others have. */
  async function requireResponder(pattern: RequestPattern, name: string): Promise<void> {
    if (broker.kind !== "embedded") return;
    const [channel] = (await broker.channels.list({ pattern, name, offset: 0, limit: 1 })).channels;
    if (!channel?.consumers) refuse(404, `No responder is connected for ${name}, so nothing was sent`);
  }

  app.openapi(
    {
      method: "post",
      path: "/api/send",
      summary: "Send as a STOMP SEND would; a command or query gives its reply",
      request: { body: jsonBody(Frame.extend({ timeout_ms })) },
      responses: answers(Sent),
    },
    async (context) => {
      const { headers = new Map<string, string>(), ...given } = context.req.valid("json");
      const frame = frameOf(headers, bodyOf(given, settings.maxBodySize));
      const destinations = destinationsOf(frame, given);
      const [first] = destinations as [Destination];
      const { pattern, channel: name } = first;
      if (!isRequest(pattern) || destinations.length > 1) {
        const isText =
          services.settings.mirrorsContentLength && given.encoding === "utf8" && !headers.has("content-length");
        const sent = await publish(context, outgoingOf(frame, destinations, isText));
        return context.json(success({ ...sent, notes: frame.notes }), 200);
      }
      const timeoutMs =
        given.timeout_ms ?? Math.min(parseWholeNumber(headers.get("timeout") ?? "") || longestMs, longestMs);
      const request = { ...frame.messageTo(first), pattern, timeoutMs };
      await requireResponder(pattern, name);
      const reply = await ask(context, request);
      return context.json(success({ channels: [{ pattern, name }], deliver_at: null, reply, notes: frame.notes }), 200);
    },
  );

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
      const { headers, body, encoding, keep_original, ...where } = context.req.valid("json");
      const discard = (sequences: number[]): ReturnType<typeof broker.channels.act> =>
        broker.channels.act("queues", name, { kind: "discard" }, sequences);
      // With none, it only shows whether the back end can.
      if (!keep_original) await discard([]);
      const found = await findOne(broker.channels, { pattern: "queues", name, sequence }, context.req.valid("query"));
      if (found.state === "held" && !keep_original) refuseHeld(sequence, found);
      const { message } = found;
      const original = new Map([
        ...message.tags,
        ...(message.metadata ? [[METADATA_HEADER, message.metadata] as const] : []),
      ]);
      const frame = frameOf(
        headers ?? original,
        body === undefined ? message.body : bodyOf({ body, encoding }, settings.maxBodySize),
      );
      const home = { pattern: "queues", name: ("death" in message && message.death?.origin) || name } as const;
      const destinations = destinationsOf(
        frame,
        (where.destination ?? where.channel) === undefined ? { channel: home } : where,
      );
      const sends = outgoingOf(frame, destinations, message.isText);
      // In this order, a crash between the two leaves both and never neither.
      const sent = await publish(context, sends);
      const isRemoved = !keep_original && (await discard([sequence]).catch(() => undefined))?.count === 1;
      if (!keep_original && !isRemoved)
        frame.notes.push("The original could not be discarded: a consumer may have taken it meanwhile.");
      auditOperator(options, context, "resend", { channel: name, sequence, discarded: isRemoved });
      return context.json(success({ ...sent, notes: frame.notes }), 200);
    },
  );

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
      await publish(context, [
        new OperatorSend(services, new Map(message.tags), message.body).outgoing(pattern, message),
      ]);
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
        body: jsonBody(Outgoing.extend({ timeout_ms })),
      },
      responses: answers(Reply),
    },
    async (context) => {
      const { pattern, name } = context.req.valid("param");
      const given = context.req.valid("json");
      const reply = await ask(context, { ...compose(name, given), pattern, timeoutMs: given.timeout_ms ?? longestMs });
      return context.json(success(reply), 200);
    },
  );
}
