import type { ActivityLog } from "../broker/activity.ts";
import { BrokerError } from "../broker/errors.ts";
import type {
  BrokerTotals,
  BrowseQuery,
  ChannelInfo,
  ChannelManager,
  ChannelQuery,
  DurablePattern,
} from "../broker/management.ts";
import {
  originOfDeadLetters,
  PATTERNS,
  type Pattern,
  type QueuedMessage,
  type StoredMessage,
} from "../broker/message.ts";
import type { Committer } from "./committer.ts";
import type { DeclaredQueues } from "./declared-queues.ts";
import type { OpenQueues } from "./queue/open-queues.ts";
import { decodeRows } from "./records.ts";
import type { SteadyClock } from "./steady-clock.ts";
import { explainFailure } from "./storage/data-folder.ts";
import type { Questions, Storage } from "./storage/storage.ts";
import type { Store } from "./store.ts";

export interface ManagedParts {
  readonly storage: Storage;
  readonly committer: Committer;
  readonly activity: ActivityLog;
  readonly queues: OpenQueues;
  readonly declarations: DeclaredQueues;
  readonly store: Store;
  readonly clock: SteadyClock;
}

function isDurable(pattern: Pattern): pattern is DurablePattern {
  return pattern === "queues" || pattern === "store";
}

export class EmbeddedChannels implements ChannelManager {
  readonly #parts: ManagedParts;

  constructor(parts: ManagedParts) {
    this.#parts = parts;
  }

  async list(query: ChannelQuery): Promise<{ channels: ChannelInfo[]; total: number }> {
    const { activity, declarations } = this.#parts;
    const { name: exact, search = "" } = query;
    const namesOf = (pattern: Pattern): string[] => {
      const isQueue = pattern === "queues";
      if (exact === undefined)
        return [...new Set([...activity.names(pattern), ...(isQueue ? declarations.names() : [])])];
      return activity.has(pattern, exact) || (isQueue && declarations.of(exact)) ? [exact] : [];
    };
    const declared = (name: string): Partial<ChannelInfo> | undefined => {
      const declaration = declarations.of(name);
      return declaration && { declaration, unusedSince: declarations.unusedSince(name) };
    };
    const inMemory = (query.pattern ? [query.pattern] : PATTERNS).flatMap((pattern) =>
      namesOf(pattern)
        .filter((name) => name.includes(search))
        .map((name) => [pattern, name] as const),
    );
    const { channels, total } = await this.#ask("channels", query, inMemory);
    return {
      total,
      channels: channels.map((kept) => ({
        ...activity.describe(kept.pattern, kept.name),
        ...(isDurable(kept.pattern) && kept),
        ...(kept.pattern === "queues" && declared(kept.name)),
      })),
    };
  }

  totals(): Promise<BrokerTotals> {
    return this.#ask("totals");
  }

  async browse(
    pattern: DurablePattern,
    channel: string,
    query: BrowseQuery,
  ): Promise<(StoredMessage | QueuedMessage)[]> {
    const messages = decodeRows(await this.#ask("browse", pattern, channel, query), channel, 0);
    return pattern === "queues"
      ? messages.map((message) => this.#parts.clock.dated(message))
      : messages.map(({ channel, metadata, tags, body, id, clientId, sequence, timestamp }) => {
          return { channel, metadata, tags, body, id, clientId, sequence, timestamp };
        });
  }

  purge(pattern: DurablePattern, channel: string): Promise<number> {
    return this.#empty(pattern, channel, undefined);
  }

  async restoreDeadLetters(deadLetterChannel: string): Promise<number> {
    const origin = originOfDeadLetters(deadLetterChannel);
    if (!origin) throw new BrokerError("unsupported", "Only a queue named dlq.<name> has dead letters to move back.");
    return this.#empty("queues", deadLetterChannel, origin);
  }

  async create(pattern: Pattern, channel: string): Promise<void> {
    await this.#parts.committer.run(() => ({ kind: "pin", pattern, channel }));
  }

  async delete(pattern: Pattern, channel: string): Promise<void> {
    const { committer, store, activity, declarations, queues } = this.#parts;
    if (pattern === "queues" && declarations.of(channel))
      await Promise.all([declarations.remove(channel), queues.emptied(channel)]);
    else if (isDurable(pattern)) await this.purge(pattern, channel);
    // A subscriber would take renumbered messages for ones it has had.
    await committer.run(() => ({ kind: "unpin", pattern, channel, forget: !store.hasSubscribers(channel) }));
    activity.forget(pattern, channel);
  }

  queueNames(prefix: string, after: string, limit: number): Promise<string[]> {
    return this.#ask("queueNames", prefix, after, limit);
  }

  backup(file: string): Promise<void> {
    return this.#ask("backup", file);
  }

  async #empty(pattern: DurablePattern, channel: string, to: string | undefined): Promise<number> {
    const { committer, queues } = this.#parts;
    let total = 0;
    let through: number | undefined;
    for (;;) {
      const slice = await committer.runAfterPuts((puts) => {
        if (pattern === "queues") for (const queue of queues.of(channel)) queue.releaseWaiting();
        return { kind: "empty", pattern, channel, to, through, puts };
      });
      total += slice.count ?? 0;
      through = slice.through;
      if (slice.finished) return total;
    }
  }

  #ask<K extends keyof Questions>(
    question: K,
    ...details: Parameters<Questions[K]>
  ): Promise<ReturnType<Questions[K]>> {
    return this.#parts.storage.ask(question, ...details).catch((cause: unknown) => {
      throw new BrokerError("unavailable", `The storage failed: ${explainFailure(cause)}`, { cause });
    });
  }
}
