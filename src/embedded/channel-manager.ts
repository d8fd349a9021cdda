import { BrokerError } from "../broker/errors.ts";
import {
  type ActionResult,
  type BrokerTotals,
  type BrowseQuery,
  type ChannelInfo,
  type ChannelManager,
  type ChannelQuery,
  type DurablePattern,
  type FindQuery,
  type FoundMessage,
  type MessageAction,
  purge,
  type SearchSlice,
} from "../broker/management/channel-manager.ts";
import { nameMatcherOf } from "../broker/management/search.ts";
import { PATTERNS, type Pattern, type QueuedMessage, type StoredMessage } from "../broker/message.ts";
import type { EmbeddedBroker } from "./embedded-broker.ts";
import { decodeRows } from "./records.ts";
import { isDamage } from "./storage/damage/control.ts";
import { explainFailure } from "./storage/file/data-folder.ts";
import { foundInQueue } from "./storage/management/search.ts";
import type { ChannelSummary, EntryPlace, StorageQueries, TaskResult } from "./storage/storage.ts";

function isDurable(pattern: Pattern): pattern is DurablePattern {
  return pattern === "queues" || pattern === "store";
}

/** Drops the fields that only a queue's message has. */
function asEvent({ channel, metadata, tags, body, id, clientId, sequence, timestamp }: StoredMessage): StoredMessage {
  return { channel, metadata, tags, body, id, clientId, sequence, timestamp };
}

export class EmbeddedChannels implements ChannelManager {
  readonly #broker: EmbeddedBroker;

  constructor(broker: EmbeddedBroker) {
    this.#broker = broker;
  }

  async list(query: ChannelQuery): Promise<{ channels: ChannelInfo[]; total: number }> {
    const { activity, declarations, queueRules } = this.#broker;
    const { name: exact, offset, limit } = query;
    const patterns = query.pattern ? [query.pattern] : PATTERNS;
    const matches = nameMatcherOf(query);
    if (query.order === "busy") {
      const busy = activity.busiest(patterns).filter(([, name]) => matches(name));
      const kept = await this.#ask("namedChannels", busy.slice(offset, offset + limit));
      return { total: busy.length, channels: kept.map((each) => this.#describe(each)) };
    }
    const namesOf = (pattern: Pattern): string[] => {
      const isQueue = pattern === "queues";
      if (exact === undefined)
        return [
          ...new Set([
            ...activity.names(pattern),
            ...(isQueue ? [...declarations.names(), ...queueRules.definedQueues()] : []),
          ]),
        ];
      return activity.has(pattern, exact) || (isQueue && (declarations.of(exact) ?? queueRules.definitionOf(exact)))
        ? [exact]
        : [];
    };
    const inMemory = patterns.flatMap((pattern) =>
      namesOf(pattern)
        .filter(matches)
        .map((name) => [pattern, name] as const),
    );
    const { channels, total } = await this.#ask("channels", query, inMemory);
    return { total, channels: channels.map((each) => this.#describe(each)) };
  }

  async totals(): Promise<BrokerTotals> {
    return { ...(await this.#ask("totals")), damageFound: this.#broker.committer.supervisor.damageFound };
  }

  async browse(
    pattern: DurablePattern,
    channel: string,
    query: BrowseQuery,
  ): Promise<(StoredMessage | QueuedMessage)[]> {
    const rows = await this.#pastDamage(pattern, channel, () => this.#ask("browse", pattern, channel, query));
    const messages = decodeRows(rows, channel, 0);
    return messages.map((message) => (pattern === "queues" ? this.#broker.clock.dated(message) : asEvent(message)));
  }

  async find(pattern: DurablePattern, channel: string, query: FindQuery): Promise<SearchSlice> {
    const { queues, clock, queueRules } = this.#broker;
    const hasRuleTtl = queueRules.of(channel).ttlMs !== undefined;
    const held = query.state ? queues.of(channel).flatMap(({ holders }) => [...holders.keys()]) : [];
    const { rows, places, ...slice } = await this.#pastDamage(pattern, channel, () =>
      this.#ask("find", pattern, channel, query, held),
    );
    const messages = decodeRows(rows, channel, 0).map((entry, index): FoundMessage => {
      if (pattern === "store") return { message: asEvent(entry) };
      const [consumer] = queues.of(channel).flatMap(({ holders }) => holders.get(entry.sequence) ?? []);
      const { state, message } = foundInQueue(entry, places[index] as EntryPlace, consumer !== undefined, hasRuleTtl);
      return { state, message: clock.dated(message), holder: consumer?.receiver.holder };
    });
    return { ...slice, messages, outOfReach: 0 };
  }

  async countDeaths(queue: string, from: number): ReturnType<ChannelManager["countDeaths"]> {
    return { ...(await this.#ask("countDeaths", queue, from)), outOfReach: 0 };
  }

  async act(
    pattern: DurablePattern,
    channel: string,
    action: MessageAction,
    named?: readonly number[],
    bound?: number,
  ): Promise<ActionResult> {
    const { committer, queues } = this.#broker;
    if (pattern === "store" && action.kind !== "discard")
      throw new BrokerError("unsupported", "A store's messages can only be discarded.");
    const sequences = named && [...new Set(named)].sort((a, b) => a - b);
    const result = { count: 0, held: 0, skipped: 0 };
    let behindGroup = 0;
    let last: TaskResult = {};
    while (!last.finished) {
      const { after = 0, through = bound } = last.acted ?? {};
      last = await committer.runAfterPuts((puts) => {
        if (pattern === "queues") queues.releaseWaiting(channel);
        return { kind: "act", pattern, channel, action, sequences, after, through, puts };
      });
      for (const figure of ["count", "held", "skipped"] as const) result[figure] += last.acted?.[figure] ?? 0;
      behindGroup += last.acted?.behindGroup ?? 0;
    }
    this.#broker.declarations.lookedUp.clear();
    if (sequences) result.skipped = sequences.length - result.count - result.held;
    return behindGroup > 0 ? { ...result, behindGroup } : result;
  }

  async setPaused(channel: string, isPaused: boolean): Promise<void> {
    await this.#broker.committer.run(() => ({ kind: "pause", channel, isPaused }));
    this.#broker.queues.setPaused(channel, isPaused);
  }

  async create(pattern: Pattern, channel: string): Promise<void> {
    await this.#broker.committer.run(() => ({ kind: "pin", pattern, channel }));
    this.#broker.declarations.lookedUp.delete(channel);
  }

  async delete(pattern: Pattern, channel: string): Promise<void> {
    const { committer, store, activity, declarations, queues } = this.#broker;
    if (pattern === "queues" && declarations.of(channel))
      await Promise.all([declarations.remove(channel), queues.emptied(channel)]);
    else if (isDurable(pattern)) await purge(this, pattern, channel);
    // A store restarts its numbering only if it has no subscribers, who would skip sequences that they had already
    // seen.
    await committer.run(() => ({ kind: "unpin", pattern, channel, forget: !store.hasSubscribers(channel) }));
    activity.forget(pattern, channel);
    declarations.lookedUp.delete(channel);
  }

  queueNames(prefix: string, after: string, limit: number): Promise<string[]> {
    return this.#ask("queueNames", prefix, after, limit);
  }

  async backup(file: string): Promise<void> {
    for (let isWhole = false; !isWhole; ) isWhole = await this.#ask("backUp", file);
  }

  #describe(kept: ChannelSummary): ChannelInfo {
    const { activity, declarations } = this.#broker;
    const { pattern, name } = kept;
    const declaration = pattern === "queues" ? declarations.of(name) : undefined;
    return {
      ...activity.describe(pattern, name),
      ...(isDurable(pattern) && kept),
      ...(declaration && { declaration, unusedSince: declarations.unusedSince(name) }),
    };
  }

  /** Reads again after setting aside the unreadable messages that were in the way. */
  async #pastDamage<T>(pattern: DurablePattern, channel: string, read: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await read();
      } catch (error) {
        const task = { kind: "set aside", pattern, channel } as const;
        if (!isDamage(error)) throw error;
        // The search for damage sees only written entries, and a look-up writes those that are pending.
        await this.#broker.committer.run(() => ({ kind: "look up", channel }));
        if ((await this.#broker.committer.run(() => task)).finished) throw error;
      }
    }
  }

  #ask<K extends keyof StorageQueries>(
    query: K,
    ...details: Parameters<StorageQueries[K]>
  ): Promise<ReturnType<StorageQueries[K]>> {
    return this.#broker.storage.ask(query, ...details).catch((cause: unknown) => {
      if (isDamage(cause)) this.#broker.committer.supervisor.noteDamage((cause as Error).message);
      throw new BrokerError("unavailable", `The storage failed: ${explainFailure(cause)}`, { cause });
    });
  }
}
