// A channel's messages as JSON lines, out and in.
import { z } from "@hono/zod-openapi";
import { HTTPException } from "hono/http-exception";
import type { Send } from "../../../broker/broker.ts";
import { BrokerError } from "../../../broker/errors.ts";
import type { FoundMessage, SearchSlice } from "../../../broker/management/channel-manager.ts";
import { sizeOf } from "../../../broker/message.ts";
import { refuseIfGone, writableChannelName } from "../../channels/name.ts";
import { type AdminApp, answers, auditOperator, FAILURE, refuse, STATUS_OF, success } from "../../http/envelope.ts";
import { attachment, dateStamp, JSON_LINES, stream } from "../../http/streaming.ts";
import { exportOf, linesIn, sendOf } from "../../messages/json-lines.ts";
import { channelParams, filter, walk } from "../../messages/lookup.ts";
import type { AdminOptions } from "../../options.ts";
import { Imported } from "../../shapes/index.ts";

/** A batch is checked whole, and then goes in whole. */
const BATCH = { messages: 1000, bytes: 4 * 1024 * 1024 };

export function addTransfer(app: AdminApp, options: AdminOptions): void {
  const { broker, settings, clock, monitor } = options;

  app.openapi(
    {
      method: "get",
      path: "/api/channels/{pattern}/{name}/export",
      summary: "All of a queue or store, or what matches, as JSON lines; nothing is consumed",
      request: { params: channelParams, query: z.object(filter) },
      responses: {
        200: { description: "A message with its whole body on each line. A failure cuts the answer off" },
        default: FAILURE,
      },
    },
    async (context) => {
      const channel = context.req.valid("param");
      const slices = walk(broker.channels, channel, context.req.valid("query"));
      const first = await slices.next();
      const { outOfReach } = first.value as SearchSlice;
      if (outOfReach > 0)
        refuse(501, `KubeMQ shows only the head of a queue, so an export would lack ${outOfReach} messages`);
      let count = 0;
      async function* messages(): AsyncIterable<FoundMessage[]> {
        for (let slice = first; !slice.done; slice = await slices.next()) {
          context.env.exchange?.noteProgress();
          count += slice.value.messages.length;
          yield slice.value.messages;
        }
      }
      return stream(context, options.outsideClock, {
        headers: { "Content-Type": JSON_LINES, ...attachment(`${channel.name}-${dateStamp(clock)}.jsonl`) },
        chunks: exportOf(messages()),
        onEnd: (whole, failure) =>
          auditOperator(options, context, "export", {
            pattern: channel.pattern,
            channel: channel.name,
            count,
            whole,
            failure,
          }),
      });
    },
  );

  app.openapi(
    {
      method: "post",
      path: "/api/channels/{pattern}/{name}/import",
      summary: "Add the lines of an export, of any length, as new messages",
      request: {
        params: channelParams.extend({ name: writableChannelName }),
        body: { content: { [JSON_LINES]: { schema: { type: "string" } } } },
      },
      responses: answers(Imported),
    },
    async (context) => {
      const channel = context.req.valid("param");
      const body = (context.req.raw.body ?? new Blob([]).stream()).getReader();
      const onChunk = (): void => context.env.exchange?.noteProgress();
      let batch: Send[] = [];
      let [count, bytes, number, committedThrough] = [0, 0, 1, 0];
      let isCommitting = false;
      const commit = async (): Promise<void> => {
        isCommitting = true;
        if (channel.pattern === "queues") refuseIfGone(broker, channel.name);
        if (batch.length > 0) await broker.sendTogether(batch, []);
        count += batch.length;
        monitor.counters.sentByApi += batch.length;
        [batch, bytes, committedThrough, isCommitting] = [[], 0, number, false];
      };
      try {
        for await (const line of linesIn(body, settings.maxBodySize, onChunk)) {
          if (line.trim()) {
            const send = sendOf(options, line, channel);
            batch.push(send);
            bytes += sizeOf(send.message);
          }
          if (batch.length === BATCH.messages || bytes >= BATCH.bytes) await commit();
          number++;
        }
        await commit();
      } catch (error) {
        if (!(error instanceof HTTPException || error instanceof BrokerError)) throw error;
        // A client that is still sending would not read the answer.
        while (!(await body.read()).done) onChunk();
        const place = isCommitting ? `After line ${committedThrough}` : `Line ${number}`;
        const done =
          count > 0 ? `The ${count} messages up to line ${committedThrough} were imported` : "Nothing was imported";
        const doubt =
          isCommitting && broker.kind === "kubemq" ? ` for sure; up to ${batch.length} more may have been` : "";
        const status = error instanceof BrokerError ? STATUS_OF[error.failure] : error.status;
        refuse(status, `${place}: ${error.message.replace(/\.$/, "")}. ${done}${doubt}`);
      } finally {
        auditOperator(options, context, "import", { pattern: channel.pattern, channel: channel.name, count });
      }
      return context.json(success({ count }), 200);
    },
  );
}
