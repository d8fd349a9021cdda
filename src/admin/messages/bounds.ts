// A bound keeps an action to the messages that an operator was shown. The API calls it `through`.
//
// A listing's bound is "<last sequence>-<time>", which covers all that the channel had by then. A count or an export
// adds "-<id>", under which the server remembers exactly which messages it found.

import { z } from "@hono/zod-openapi";
import type { Broker } from "../../broker/broker.ts";
import { offers } from "../../broker/capabilities.ts";
import { TEMPORARY_PREFIX } from "../../broker/channel.ts";
import {
  type ChannelInfo,
  infoOf,
  type MessageFilter,
  NUMBERING_KEPT_MS,
} from "../../broker/management/channel-manager.ts";
import { refuse } from "../http/envelope.ts";
import type { AdminOptions } from "../options.ts";
import { type DurableChannel, lookUp, walk } from "./lookup.ts";

/** Past either limit, the oldest findings are forgotten, and an action that names them is refused. */
const MAX_FINDINGS = 1000;
const MAX_RUNS = 500_000;
const BATCH = 2000;

export interface Bound {
  readonly last: number;
  readonly time: number;
  readonly id?: string | undefined;
}

export const through = z
  .string()
  .regex(/^\d{1,15}-\d{1,15}(-\w{1,32})?$/, "give it as a listing, a count or an export gave it")
  .optional()
  .describe("From a listing, a count or an export. No other message is touched");

export function readBound(text: string): Bound {
  const [last, time, id] = text.split("-");
  return { last: Number(last), time: Number(time), id };
}

/** The bound of what a channel has now, or null if the back end cannot tell. */
export function boundOf({ broker, clock }: AdminOptions, channel: ChannelInfo | undefined): string | null {
  const last = channel ? channel.lastSequence : offers(broker.capabilities, "local storage") ? 0 : null;
  return last === null ? null : `${last}-${clock.now()}`;
}

/** Refuses a bound from before the channel began to number from 1 again, since its sequences name other messages now. */
export async function checkNumbering(
  { broker, clock }: AdminOptions,
  { pattern, name }: DurableChannel,
  { last, time }: Bound,
): Promise<void> {
  // The end of a delay renews a message's timestamp, so the check below can refuse a bound that is still good. A lasting
  // queue keeps its numbering for NUMBERING_KEPT_MS, so a bound that is younger than that skips the check.
  const isLasting =
    offers(broker.capabilities, "local storage") && pattern === "queues" && !name.includes(TEMPORARY_PREFIX);
  if (isLasting && clock.now() - time < NUMBERING_KEPT_MS) return;
  const first = (await broker.channels.find(pattern, name, { from: 0, limit: 1 })).messages[0]?.message;
  if (first && first.sequence <= last && first.timestamp > time)
    refuse(409, `Nothing was done: ${name} has other messages under those sequences by now. Look at it again`);
}

/** The messages that one count or export found. */
export class Findings {
  readonly id = crypto.randomUUID().slice(-12);
  count = 0;
  /** Ranges of sequences, in order. */
  readonly runs: [first: number, last: number][] = [];
  /** Of an export: by sequence, the timestamp of each message that a consumer held. Those are not in `runs`. */
  readonly held = new Map<number, string>();
  /** Those of `held` that came back to the queue and were then purged, so that only the export has them. */
  readonly purgedAfterHold = new Set<number>();
  readonly channel: DurableChannel;
  readonly filter: MessageFilter;
  /** Of an export: how many deliveries the channel had made when the export began. */
  readonly delivered: number | undefined;

  constructor(channel: DurableChannel, filter: MessageFilter, delivered?: number) {
    this.channel = channel;
    this.filter = filter;
    this.delivered = delivered;
  }

  get size(): number {
    return this.runs.length + this.held.size;
  }

  add(sequence: number): void {
    const run = this.runs.at(-1);
    if (run?.[1] === sequence - 1) run[1] = sequence;
    else if (this.runs.length <= MAX_RUNS) this.runs.push([sequence, sequence]);
    this.count++;
  }

  *batches(): Iterable<number[]> {
    let batch: number[] = [];
    for (const [first, last] of this.runs) {
      for (let sequence = first; sequence <= last; sequence++) {
        if (batch.push(sequence) < BATCH) continue;
        yield batch;
        batch = [];
      }
    }
    yield batch;
  }
}

/** For each server, by id, oldest first. */
const remembered = new WeakMap<Broker, Map<string, Findings>>();

export function remember({ broker }: AdminOptions, findings: Findings): void {
  const all = remembered.get(broker) ?? new Map<string, Findings>();
  remembered.set(broker, all.set(findings.id, findings));
  let runs = [...all.values()].reduce((total, each) => total + each.size, 0);
  for (const [oldest, each] of all) {
    if (runs <= MAX_RUNS && all.size <= MAX_FINDINGS) break;
    runs -= each.size;
    all.delete(oldest);
  }
}

export function recall({ broker }: AdminOptions, id: string, { pattern, name }: DurableChannel): Findings {
  const findings = remembered.get(broker)?.get(id);
  if (findings?.channel.pattern === pattern && findings.channel.name === name) return findings;
  const causes = "It was of another channel, was cut short, was too large, or came before a restart";
  refuse(409, `Nothing was done: the server does not know that count or export. ${causes}`);
}

/** A purge cannot take back what a consumer has been given, so importing the export would repeat that message. */
export async function checkNoneTaken({ broker }: AdminOptions, findings: Findings): Promise<void> {
  const { channel, delivered, runs } = findings;
  if (delivered === undefined || channel.pattern !== "queues") return;
  if (delivered === (await infoOf(broker.channels, "queues", channel.name))?.delivered) return;
  let [taken, at] = [findings.count, 0];
  for await (const { messages } of walk(broker.channels, channel, {}, runs.at(-1)?.[1] ?? 0)) {
    for (const { message, state } of messages) {
      while ((runs[at]?.[1] ?? Infinity) < message.sequence) at++;
      if (state !== "held" && (runs[at]?.[0] ?? Infinity) <= message.sequence) taken--;
    }
  }
  if (taken === 0) return;
  const cause = `consumers have taken ${taken} of the exported messages, which an import would repeat`;
  refuse(409, `Nothing was done: ${cause}. Pause the queue, and export it again`);
}

/**
 * Called before a purge or a removal that is not bounded by an export. A message that was held during an export may
 * have returned to the queue since. The purge would delete that message, so this notes that an import must restore it.
 */
export async function noteReturned({ broker }: AdminOptions, queue: DurableChannel, last = Infinity): Promise<void> {
  for (const { channel, held, purgedAfterHold } of [...(remembered.get(broker)?.values() ?? [])]) {
    if (channel.pattern !== queue.pattern || channel.name !== queue.name) continue;
    for (const [sequence, timestamp] of held) {
      const found = sequence <= last && (await lookUp(broker.channels, { ...queue, sequence }, timestamp));
      if (found && found.state !== "held") purgedAfterHold.add(sequence);
    }
  }
}

/**
 * Whether an import may leave out a line whose message a consumer held during the export: that message is still in the
 * queue, or no purge is known to have taken it. If the server has forgotten the export, a repeat is better than a loss.
 */
export async function isAccountedFor(
  { broker }: AdminOptions,
  channel: DurableChannel,
  line: { sequence?: unknown; timestamp?: unknown },
): Promise<boolean> {
  const [sequence, timestamp] = [Number(line.sequence), String(line.timestamp)];
  const exports = [...(remembered.get(broker)?.values() ?? [])].filter(({ held }) => held.get(sequence) === timestamp);
  if (exports.length > 0) return !exports.some(({ purgedAfterHold }) => purgedAfterHold.has(sequence));
  return sequence > 0 && (await lookUp(broker.channels, { ...channel, sequence }, timestamp)) !== undefined;
}
