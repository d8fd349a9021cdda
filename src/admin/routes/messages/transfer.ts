// A channel's messages as JSON lines, out and in.

import { createHash } from "node:crypto";
import { z } from "@hono/zod-openapi";
import { HTTPException } from "hono/http-exception";
import type { Send } from "../../../broker/broker.ts";
import { offers } from "../../../broker/capabilities.ts";
import { hostOf } from "../../../broker/channel.ts";
import { BrokerError } from "../../../broker/errors.ts";
import { type FoundMessage, infoOf, type SearchSlice } from "../../../broker/management/channel-manager.ts";
import { filters } from "../../../broker/management/search.ts";
import { sizeOf } from "../../../broker/message.ts";
import { isPastExpiry } from "../../../broker/queues/disposition.ts";
import { shownNameOf } from "../../../broker/shown-name.ts";
import { hostFor, refuseIfGone, writableChannelName } from "../../channels/name.ts";
import { isoTime, refuse, STATUS_OF } from "../../http/envelope.ts";
import type { Routes } from "../../http/routes.ts";
import { attachment, dateStamp, JSON_LINES, stream } from "../../http/streaming.ts";
import { boundOf, Findings, isAccountedFor, remember } from "../../messages/bounds.ts";
import { ImportProgress } from "../../messages/import-progress.ts";
import { exportOf, linesIn, readLine, sendOf } from "../../messages/json-lines.ts";
import { channelParams, filter, walk } from "../../messages/lookup.ts";
import type { AdminOptions } from "../../options.ts";
import { Imported } from "../../shapes/index.ts";

/** Every line of a batch is checked before any is sent, and the batch is then committed as one. */
const BATCH = { messages: 1000, bytes: 4 * 1024 * 1024 };

const importQuery = z.object({
  id: z
    .string()
    .regex(/^[\w-]{1,64}$/, "it must be up to 64 letters, digits and dashes")
    .optional()
    .describe("Names this import. Sent again with the same id, a file goes on after the lines that went in"),
  held: z.enum(["true", "false"]).optional().describe("Also add the messages that a consumer held during the export"),
});

function requireWhole({ outOfReach }: SearchSlice): void {
  if (outOfReach > 0)
    refuse(501, `KubeMQ shows only the head of a queue, so an export would lack ${outOfReach} messages`);
}

export function addTransfer(routes: Routes, options: AdminOptions): void {
  const { broker, settings, clock, monitor } = options;
  const progress = new ImportProgress(broker);
  const underWay = new Set<string>();

  routes.raw("GET /api/channels/{pattern}/{name}/export", {
    summary: "All of a queue or store, or what matches, as JSON lines; nothing is consumed",
    role: "inspect",
    params: channelParams,
    query: z.object(filter),
    answer:
      "A message with its whole body on each line. A failure cuts the answer off. The header Stompgate-Through keeps a purge to these messages",
    async handle({ params: channel, query: wanted, audit, context }) {
      const info = await infoOf(broker.channels, channel.pattern, channel.name);
      const bound = boundOf(options, info);
      const findings = new Findings(channel, wanted, info?.delivered ?? 0);
      // A gateway can act only on all messages up to a sequence, so its `through` for a whole export names no findings.
      // That is safe, because a gateway exports no queue in which a consumer holds a message.
      const canSelect = offers(broker.capabilities, "actions on single messages");
      const through = bound && (canSelect || filters(wanted) ? `${bound}-${findings.id}` : bound);
      const slices = walk(broker.channels, channel, wanted, info?.lastSequence ?? undefined);
      const first = await slices.next();
      requireWhole(first.value as SearchSlice);
      const audited = { pattern: channel.pattern, channel: channel.name };
      audit("export", { ...audited, ...wanted, depth: info?.depth ?? undefined });
      let count = 0;
      async function* messages(): AsyncIterable<FoundMessage[]> {
        for (let slice = first; !slice.done; slice = await slices.next()) {
          context.env.exchange?.noteProgress();
          requireWhole(slice.value);
          count += slice.value.messages.length;
          // A held message is its consumer's to settle, so a purge of this export spares it, and an import leaves it out.
          for (const { message, state } of slice.value.messages) {
            if (state === "held") findings.held.set(message.sequence, isoTime(message.timestamp));
            else findings.add(message.sequence);
          }
          yield slice.value.messages;
        }
      }
      return stream(context, options.outsideClock, {
        headers: {
          "Content-Type": JSON_LINES,
          ...attachment(`${shownNameOf(channel.name)}-${dateStamp(clock)}.jsonl`),
          ...(through && { "Stompgate-Through": through }),
        },
        chunks: exportOf(messages()),
        onEnd(whole, failure) {
          if (whole) remember(options, findings);
          else audit("export_cut", { ...audited, count, failure });
        },
      });
    },
  });

  routes.json("POST /api/channels/{pattern}/{name}/import", {
    summary: "Add the lines of an export, of any length, as new messages",
    role: "operate",
    params: channelParams.extend({ name: writableChannelName }),
    query: importQuery,
    upload: JSON_LINES,
    answer: Imported,
    async handle({ params: channel, query, operator, audit, context }) {
      const { id = crypto.randomUUID(), held: addsHeld } = query;
      hostFor(options, operator, "operate", hostOf(channel.name));
      if (underWay.has(id)) refuse(409, `The import ${id} is still under way`);
      const body = (context.req.raw.body ?? new Blob([]).stream()).getReader();
      const onChunk = (): void => context.env.exchange?.noteProgress();
      const where = { pattern: channel.pattern, channel: channel.name };
      const hash = createHash("sha256").update(`${channel.pattern} ${channel.name}`);
      const digest = (): string => hash.copy().digest("base64");
      let batch: Send[] = [];
      let [count, held, expired, bytes, number, lastRead, committedThrough] = [0, 0, 0, 0, 1, 0, 0];
      let isCommitting = false;
      const commit = async (): Promise<void> => {
        isCommitting = true;
        if (channel.pattern === "queues") refuseIfGone(broker, channel.name);
        if (batch.length > 0) await progress.commit(id, batch, { line: lastRead, digest: digest() });
        count += batch.length;
        monitor.counters.sentByApi += batch.length;
        [batch, bytes, committedThrough, isCommitting] = [[], 0, lastRead, false];
      };
      underWay.add(id);
      try {
        const earlier = await progress.placeOf(id);
        let isPastEarlier = !earlier;
        committedThrough = earlier?.line ?? 0;
        for await (const untrimmed of linesIn(body, settings.maxBodySize, onChunk)) {
          const text = untrimmed.trim();
          if (text) {
            const line = readLine(text);
            hash.update(text);
            lastRead = number;
            if (line.state === "held" && addsHeld !== "true" && (await isAccountedFor(options, channel, line))) held++;
            else if (isPastEarlier) {
              const send = sendOf(options, line, channel);
              batch.push(send);
              if (isPastExpiry(send.policy ?? {}, send.policy?.deliverAt ?? clock.now())) expired++;
              bytes += sizeOf(send.message);
            }
          }
          isPastEarlier ||= number === earlier?.line && digest() === earlier.digest;
          if (batch.length === BATCH.messages || bytes >= BATCH.bytes) {
            // The rest of the upload may never come, and what is committed now must be on record all the same.
            if (count === 0) audit("import_begun", where);
            await commit();
          }
          number++;
        }
        if (!isPastEarlier)
          refuse(422, "the file does not begin with the lines that this import has added to this channel");
        await commit();
        await progress.finish(id);
      } catch (error) {
        if (!(error instanceof HTTPException || error instanceof BrokerError)) throw error;
        // A client that is still sending would not read the refusal, so the rest of its upload is read first.
        while (!(await body.read()).done) onChunk();
        const place = isCommitting ? `After line ${committedThrough}` : `Line ${number}`;
        const done =
          committedThrough > 0 ? `The messages up to line ${committedThrough} were imported` : "Nothing was imported";
        const doubt =
          isCommitting && !offers(broker.capabilities, "atomic transactions")
            ? ` for sure; up to ${batch.length} more may have been`
            : "";
        const advice = committedThrough > 0 && !query.id ? `. To go on, send the file again with id=${id}` : "";
        const status = error instanceof BrokerError ? STATUS_OF[error.failure] : error.status;
        refuse(status, `${place}: ${error.message.replace(/\.$/, "")}. ${done}${doubt}${advice}`);
      } finally {
        underWay.delete(id);
        audit("import", { ...where, count });
      }
      return { count, held: held || undefined, expired: expired || undefined };
    },
  });
}
