import { z } from "@hono/zod-openapi";
import type { Context } from "hono";
import { offers } from "../../../broker/capabilities.ts";
import { infoOf } from "../../../broker/management/channel-manager.ts";
import { isRequestPattern, type Request, type RequestPattern } from "../../../broker/message.ts";
import type { Destination } from "../../../session/destinations/destination.ts";
import { timeoutIn } from "../../../session/rpc/requests.ts";
import {
  type AdminApp,
  type AdminEnvironment,
  answers,
  auditOperator,
  jsonBody,
  refuse,
  success,
} from "../../http/envelope.ts";
import { describeContent } from "../../messages/content.ts";
import { bodyOf } from "../../messages/outgoing.ts";
import { destinationsOf, Frame, frameOf, publish, sendsOf } from "../../messages/publishing.ts";
import type { AdminOptions } from "../../options.ts";
import { type Reply, Sent, type Shape } from "../../shapes/index.ts";

const MAX_REPLY_BYTES = 1024 * 1024;

export function addSending(app: AdminApp, options: AdminOptions): void {
  const { broker, settings, services, monitor } = options;
  const longestMs = settings.rpcTimeoutSeconds * 1000;
  // The dashboard shows this error beside a form, where zod's own wording would be out of place.
  const timeout_ms = z
    .int(`it must be a whole number from 1 to ${longestMs}`)
    .min(1)
    .max(longestMs)
    .optional()
    .describe("For a command or query");

  async function ask(context: Context<AdminEnvironment>, request: Request): Promise<Shape<typeof Reply>> {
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

  async function requireResponder(pattern: RequestPattern, name: string): Promise<void> {
    if (!offers(broker.capabilities, "a list of all responders")) return;
    const channel = await infoOf(broker.channels, pattern, name);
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
      const frame = frameOf(options, headers, bodyOf(given, settings.maxBodySize));
      const destinations = destinationsOf(frame, given);
      const [first] = destinations as [Destination];
      const { pattern, channel: name } = first;
      if (!isRequestPattern(pattern) || destinations.length > 1) {
        const isText =
          services.settings.mirrorsContentLength && given.encoding === "utf8" && !headers.has("content-length");
        const sent = await publish(options, context, sendsOf(frame, destinations, { isText }));
        return context.json(success({ ...sent, notes: frame.notes }), 200);
      }
      const timeoutMs = given.timeout_ms ?? timeoutIn(headers.get("timeout"), longestMs);
      const request = { ...frame.messageTo(first), pattern, timeoutMs };
      await requireResponder(pattern, name);
      const reply = await ask(context, request);
      return context.json(success({ channels: [{ pattern, name }], deliver_at: null, reply, notes: frame.notes }), 200);
    },
  );
}
