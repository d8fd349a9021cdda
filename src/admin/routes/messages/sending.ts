import { z } from "@hono/zod-openapi";
import { offers } from "../../../broker/capabilities.ts";
import { infoOf } from "../../../broker/management/channel-manager.ts";
import { isRequestPattern, type Request, type RequestPattern } from "../../../broker/message.ts";
import { shownNameOf } from "../../../broker/shown-name.ts";
import { refuse } from "../../http/envelope.ts";
import type { Routes } from "../../http/routes.ts";
import { describeContent } from "../../messages/content.ts";
import { bodyOf } from "../../messages/outgoing.ts";
import { Frame, publish, readSend, sendsOf } from "../../messages/publishing.ts";
import type { AdminOptions } from "../../options.ts";
import { type Reply, Sent, type Shape } from "../../shapes/index.ts";

const MAX_REPLY_BYTES = 1024 * 1024;

export function addSending(routes: Routes, options: AdminOptions): void {
  const { broker, settings, monitor } = options;
  const longestMs = settings.rpcTimeoutSeconds * 1000;
  // The dashboard shows this error beside a form, where zod's own wording would be out of place.
  const timeout_ms = z
    .int(`it must be a whole number from 1 to ${longestMs}`)
    .min(1)
    .max(longestMs)
    .optional()
    .describe("For a command or query");

  async function ask(request: Request, signal: AbortSignal): Promise<Shape<typeof Reply>> {
    const pending = broker.request(request);
    monitor.counters.sentByApi++;
    signal.addEventListener("abort", () => pending.abandon());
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

  routes.json("POST /api/send", {
    summary: "Send as a STOMP SEND would; a command or query gives its reply",
    role: "operate",
    body: Frame.extend({ timeout_ms }),
    answer: Sent,
    async handle({ body: { headers = new Map<string, string>(), ...given }, operator, audit, context }) {
      const read = await readSend(options, operator, given, headers, bodyOf(given, settings.maxBodySize));
      const {
        notes,
        sends: [first],
      } = read;
      if (!first || !isRequestPattern(first.pattern)) {
        // The frame that stood for the request had a content-length, whatever the request said.
        const { marksText } = options.services.profile.definition.messages;
        const isText = marksText && given.encoding === "utf8" && !headers.has("content-length");
        const sends = sendsOf(read).map((send) => ({ ...send, message: { ...send.message, isText } }));
        return { ...(await publish(options, audit, sends)), notes };
      }
      const { pattern, message } = first;
      const name = message.channel;
      const request = {
        ...message,
        pattern,
        timeoutMs: given.timeout_ms ?? Math.min(read.timeoutMs ?? longestMs, longestMs),
      };
      await requireResponder(pattern, name);
      // A command can take effect and still time out, so it is audited before the answer comes.
      audit("request", { pattern, channel: request.channel, bytes: request.body.length });
      const reply = await ask(request, context.req.raw.signal);
      const to = { pattern, name: shownNameOf(name), outcome: "answered", detail: "A responder answered" } as const;
      return { channels: [to], deliver_at: null, reply, notes };
    },
  });
}
