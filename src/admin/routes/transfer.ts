// A channel's messages as JSON lines, out and in.
import { z } from "@hono/zod-openapi";
import { HTTPException } from "hono/http-exception";
import type { Send } from "../../broker/broker.ts";
import { requirePolicy } from "../../broker/capabilities.ts";
import { BrokerError } from "../../broker/errors.ts";
import type { Found } from "../../broker/management.ts";
import { DEFAULT_PRIORITY, sizeOf } from "../../broker/message.ts";
import { withOrdering } from "../../broker/queue-tags.ts";
import { Tags, USER_TAG } from "../../broker/tags.ts";
import { inWords } from "../bad-input.ts";
import { writableChannelName } from "../channel-name.ts";
import { type App, answers, auditOperator, FAILURE, refuse, STATUS_OF, success } from "../envelope.ts";
import { channelParams, describeMessage, filter, type KeptChannel, walk } from "../kept-messages.ts";
import type { AdminOptions } from "../options.ts";
import { bodyOf, encoding, headerMap } from "../outgoing.ts";
import { Imported, KeptMessage } from "../shapes/index.ts";
import { attachment, dateStamp, JSON_LINES, linesOf, stream } from "../streaming.ts";

/** A batch is checked whole, and then goes in whole. */
const BATCH = { messages: 1000, bytes: 4 * 1024 * 1024 };
/** JSON can write a byte as six characters. The cap is near the longest string. */
const longestLine = (maxBodyBytes: number): number => Math.min(6 * maxBodyBytes + 2 ** 20, 500_000_000);

const time = z.iso.datetime({ offset: true }).transform(Date.parse).nullish();
const Line = z.strictObject({
  ...Object.fromEntries(Object.keys(KeptMessage.shape).map((field) => [field, z.unknown().optional()])),
  body: z.string(),
  encoding,
  truncated: z.literal(false, "the body is cut short; use an export").optional(),
  // An SDK's message can have more than a STOMP sender's.
  tags: headerMap(1000, z.string()).optional(),
  metadata: z.string().default(""),
  id: z.string().nullish(),
  client_id: z.string().nullish(),
  topic: writableChannelName.nullish(),
  is_text: z.boolean().optional(),
  priority: z.int().min(0).max(9).nullish(),
  group: z.string().min(1).max(512).nullish(),
  deliver_at: time,
  expires_at: time,
});

async function* linesIn(
  body: Pick<ReadableStreamDefaultReader<Uint8Array>, "read">,
  maxLength: number,
  onChunk: () => void,
): AsyncIterable<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let line = "";
  for (let isOver = false; !isOver; ) {
    const { value, done } = await body.read();
    let text: string;
    try {
      text = decoder.decode(value, { stream: !done });
    } catch {
      refuse(400, "from here on, the file is not UTF-8");
    }
    const [first = "", ...rest] = text.split("\n");
    if (line.length + first.length > maxLength) refuse(413, "it is longer than the largest message");
    line += first;
    for (const next of rest) {
      yield line;
      line = next;
    }
    isOver = done;
    onChunk();
  }
  yield line;
}

export function addTransfer(app: App, options: AdminOptions): void {
  const { broker, settings, clock, monitor } = options;

  function sendOf(text: string, { pattern, name: channel }: KeptChannel): Send {
    let given: unknown;
    try {
      given = JSON.parse(text);
    } catch {
      refuse(400, "it is not JSON; each line must be one whole object");
    }
    const { data: line, error } = Line.safeParse(given);
    if (!line) refuse(400, inWords(error, "the line"));
    const message = {
      channel,
      metadata: line.metadata,
      tags: Tags.of(line.tags ?? []).withoutLookalikes(USER_TAG),
      body: bodyOf(line, settings.maxBodySize),
      id: line.id ?? undefined,
      clientId: line.client_id ?? undefined,
      isText: line.is_text || undefined,
    };
    if (pattern === "store") return { pattern, message };
    const [kept, byTags] = withOrdering({ ...message, topic: line.topic ?? undefined }, broker.queueRules.of(channel));
    const policy = {
      ...byTags,
      priority: (line.priority === DEFAULT_PRIORITY ? undefined : line.priority) ?? byTags?.priority,
      group: line.group ?? byTags?.group,
      deliverAt: line.deliver_at && line.deliver_at > clock.now() ? line.deliver_at : undefined,
      expiresAt: line.expires_at ?? undefined,
    };
    requirePolicy(broker.capabilities, policy);
    return { pattern, message: kept, policy };
  }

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
      const { outOfReach } = first.value as Found;
      if (outOfReach > 0)
        refuse(501, `KubeMQ shows only the head of a queue, so an export would lack ${outOfReach} messages`);
      let count = 0;
      // A line's end is held back until the next slice has been read. Some proxies hide a cut, but half a line shows.
      async function* chunks(): AsyncIterable<Uint8Array> {
        let lineEnd: Uint8Array = new Uint8Array();
        for (let slice = first; !slice.done; slice = await slices.next()) {
          const { messages } = slice.value;
          context.env.exchange?.noteProgress();
          count += messages.length;
          if (messages.length === 0) continue;
          const lines = linesOf(
            messages.map((found) => ({
              ...describeMessage(found, Infinity),
              id: found.message.id,
              is_text: found.message.isText,
            })),
          );
          yield* [lineEnd, lines.subarray(0, -2)];
          lineEnd = lines.slice(-2);
        }
        yield lineEnd;
      }
      return stream(context, options.outsideClock, {
        headers: { "Content-Type": JSON_LINES, ...attachment(`${channel.name}-${dateStamp(clock)}.jsonl`) },
        chunks: chunks(),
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
        if (batch.length > 0) await broker.commit(batch, []);
        count += batch.length;
        monitor.counters.sentByApi += batch.length;
        [batch, bytes, committedThrough, isCommitting] = [[], 0, number, false];
      };
      try {
        for await (const line of linesIn(body, longestLine(settings.maxBodySize), onChunk)) {
          if (line.trim()) {
            const send = sendOf(line, channel);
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
