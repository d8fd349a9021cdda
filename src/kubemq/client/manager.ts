import { QueuesDownstreamRequestType } from "../../../gen/kubemq_pb.ts";
import { type ActivityLog, ChannelActivity } from "../../broker/activity.ts";
import { pause } from "../../broker/clock.ts";
import { defer } from "../../broker/confirmation.ts";
import { BrokerError } from "../../broker/errors.ts";
import type {
  BrokerTotals,
  BrowseQuery,
  ChannelInfo,
  ChannelManager,
  ChannelQuery,
  DurablePattern,
} from "../../broker/management.ts";
import {
  originOfDeadLetters,
  PATTERNS,
  type Pattern,
  type QueuedMessage,
  type StoredMessage,
} from "../../broker/message.ts";
import { holdsDeadLetters } from "../../broker/queue-rules.ts";
import { Tags } from "../../broker/tags.ts";
import type { CallOptions, KubemqClient } from "./connection.ts";
import { refusalIn, unavailable } from "./failures.ts";
import type { Link } from "./link.ts";
import { Downstream, POLL_MS } from "./queues/downstream.ts";
import type { Survey } from "./queues/survey.ts";
import { sendRequest } from "./requests.ts";
import { type StoreContext, StoreSubscription } from "./store-subscription.ts";
import { queuedOf } from "./wire.ts";

/** KubeMQ shows only this many from the head of a queue. */
const MAX_PEEK = 1024;
/** KubeMQ does not say where a store ends, so a silence this long has to. */
const END_OF_STORE_MS = 150;
const RESTORE_BATCH = 64;
const MANAGEMENT_CHANNEL = "kubemq.cluster.internal.requests";

/** What KubeMQ lets an operator see and do. Of channels that are not queues, only those used through here are known. */
export class KubemqManager implements ChannelManager {
  readonly #link: Link;
  readonly #survey: Survey;
  readonly #store: StoreContext;
  readonly #activity: ActivityLog;

  constructor(survey: Survey, store: StoreContext, activity: ActivityLog) {
    this.#link = store.link;
    this.#survey = survey;
    this.#store = store;
    this.#activity = activity;
  }

  async list(query: ChannelQuery): Promise<{ channels: ChannelInfo[]; total: number }> {
    const patterns = query.pattern ? [query.pattern] : PATTERNS;
    const figures = patterns.includes("queues")
      ? await this.#survey.figures(query.name ? [query.name] : [])
      : undefined;
    const rows = patterns.flatMap((pattern) => {
      const known = pattern === "queues" ? figures : undefined;
      return [...new Set([...this.#activity.names(pattern), ...(known?.keys() ?? [])])]
        .filter((name) => name.includes(query.search ?? "") && name === (query.name ?? name))
        .map((name) => ({ pattern, name, depth: known ? (known.get(name)?.depth ?? 0) : null }));
    });
    const byDepth = query.order === "depth";
    rows.sort(
      (a, b) => (byDepth && (b.depth ?? -1) - (a.depth ?? -1)) || Number(a.name > b.name) - Number(a.name < b.name),
    );
    const page = rows.slice(query.offset, query.offset + query.limit);
    const channels = page.map(({ pattern, name, depth }) => ({ ...this.#activity.describe(pattern, name), depth }));
    return { channels, total: rows.length };
  }

  async totals(): Promise<BrokerTotals> {
    const figures = await this.#survey.figures([]);
    if (!figures) return { queued: null, deadLetters: null, stored: null };
    const totals = { queued: 0, deadLetters: 0, stored: null };
    for (const [name, { depth }] of figures) {
      totals.queued += depth;
      if (holdsDeadLetters(name)) totals.deadLetters += depth;
    }
    return totals;
  }

  async browse(pattern: DurablePattern, channel: string, query: BrowseQuery): Promise<StoredMessage[]> {
    const page = new Page(query);
    if (pattern === "store") await this.#readStore(channel, query.after, page);
    else for (const message of await this.#peek(channel, query)) if (page.hasRoom()) page.add(message);
    return page.messages;
  }

  async purge(pattern: DurablePattern, channel: string): Promise<number> {
    if (pattern === "store") throw unsupported("purge a store channel");
    const request = { ...this.#about(channel), WaitTimeSeconds: 1 };
    return Number(
      (await this.#call((client, options) => client.ackAllQueueMessages(request, options))).AffectedMessages,
    );
  }

  async restoreDeadLetters(deadLetterChannel: string): Promise<number> {
    const ReQueueChannel = originOfDeadLetters(deadLetterChannel);
    if (!ReQueueChannel) return 0;
    await this.#link.withinGrace(this.#link.whenUp());
    const depth = await this.#depthOf(deadLetterChannel);
    const stream = new Downstream(this.#link);
    // Messages that fail again come back to the tail, so stop at those that died after the start.
    const startedAt = this.#link.clock.now();
    let moved = 0;
    try {
      for (let more = depth !== 0; more; ) {
        const count = Math.min(RESTORE_BATCH, (depth ?? Number.POSITIVE_INFINITY) - moved);
        const { TransactionId, Messages } = await stream.get(deadLetterChannel, count);
        const last = Messages.at(-1);
        if (!last) break;
        // ReQueueAll would shuffle them.
        const SequenceRange = Messages.map(({ Attributes }) => Attributes?.Sequence ?? 0n);
        await stream.settle(TransactionId, [
          { RequestTypeData: QueuesDownstreamRequestType.ReQueueRange, ReQueueChannel, SequenceRange },
        ]);
        moved += Messages.length;
        more = depth === undefined ? queuedOf(last, deadLetterChannel, 0).timestamp < startedAt : moved < depth;
      }
      return moved;
    } catch (error) {
      throw refusalIn(error) ?? unavailable(error);
    } finally {
      stream.close();
    }
  }

  create(pattern: Pattern, channel: string): Promise<void> {
    return this.#manage("create", pattern, channel);
  }

  async delete(pattern: Pattern, channel: string): Promise<void> {
    await this.#manage("delete", pattern, channel);
    this.#activity.forget(pattern, channel);
  }

  async backup(): Promise<void> {
    throw unsupported("be backed up through the gateway");
  }

  async #depthOf(channel: string): Promise<number | undefined> {
    const figures = await this.#survey.figures([channel]);
    return figures && (figures.get(channel)?.depth ?? 0);
  }

  async #peek(channel: string, { after, limit }: BrowseQuery): Promise<QueuedMessage[]> {
    // Asking for more than there is costs a second.
    const count = Math.min(after > 0 ? MAX_PEEK : limit, MAX_PEEK, (await this.#depthOf(channel)) ?? MAX_PEEK);
    if (count === 0) return [];
    const request = { ...this.#about(channel), MaxNumberOfMessages: count, WaitTimeSeconds: 1, IsPeak: true };
    const { Messages } = await this.#call((client, options) => client.receiveQueueMessages(request, options));
    // KubeMQ counts the look as a delivery, though only in its reply.
    return Messages.map((wire) => queuedOf(wire, channel, Math.max((wire.Attributes?.ReceiveCount ?? 0) - 1, 0)))
      .filter(({ sequence }) => sequence > after)
      .sort((a, b) => a.sequence - b.sequence);
  }

  async #readStore(channel: string, after: number, page: Page): Promise<void> {
    const done = defer();
    const start = { from: "sequence", sequence: after + 1 } as const;
    const subscription = new StoreSubscription(
      this.#store,
      { channel, group: "", start, activity: new ChannelActivity() },
      {
        hasRoom: () => page.hasRoom(),
        deliver: (message) => page.add(message) || done.resolve(),
        fail: done.reject,
      },
    );
    try {
      await subscription.live;
      for (let seen = -1; page.hasRoom() && seen < page.messages.length; ) {
        seen = page.messages.length;
        await Promise.race([
          done.promise,
          pause(this.#link.clock, END_OF_STORE_MS + this.#link.roundTripMs, done.promise),
        ]);
      }
    } finally {
      subscription.close();
    }
  }

  /** The community server has no handler for these requests, and lets them time out. */
  async #manage(action: "create" | "delete", pattern: Pattern, channel: string): Promise<void> {
    const type = pattern === "store" ? "events_store" : pattern;
    const response = await sendRequest(this.#link, {
      pattern: "queries",
      channel: MANAGEMENT_CHANNEL,
      metadata: `${action}-channel`,
      tags: Tags.from({ channel_type: type, channel, client_id: this.#link.clientId }),
      body: new Uint8Array(),
      timeoutMs: this.#link.replyMs,
    }).answer.catch((failure: BrokerError) => {
      throw failure.failure === "timeout" ? unsupported(`${action} a channel`) : failure;
    });
    const { executed, error } = response ?? { executed: false, error: "no response" };
    if (!executed || error) throw refusalIn(error) ?? new BrokerError("unavailable", `KubeMQ refused: ${error}`);
  }

  #about(Channel: string): { RequestID: string; ClientID: string; Channel: string } {
    return { RequestID: crypto.randomUUID(), ClientID: this.#link.clientId, Channel };
  }

  async #call<T extends { IsError: boolean; Error: string }>(
    rpc: (client: KubemqClient, options: CallOptions) => Promise<T>,
  ): Promise<T> {
    const link = this.#link;
    try {
      await link.withinGrace(link.whenUp());
      const reply = await link.control.run(POLL_MS + link.replyMs, rpc);
      if (reply.IsError) throw new Error(reply.Error);
      return reply;
    } catch (error) {
      throw refusalIn(error) ?? unavailable(error);
    }
  }
}

class Page {
  readonly messages: StoredMessage[] = [];
  readonly #query: BrowseQuery;
  #bytes = 0;

  constructor(query: BrowseQuery) {
    this.#query = query;
  }

  hasRoom(): boolean {
    return (
      this.messages.length === 0 || (this.messages.length < this.#query.limit && this.#bytes < this.#query.maxBytes)
    );
  }

  /** Says whether there is room for more. */
  add(message: StoredMessage): boolean {
    this.messages.push(message);
    this.#bytes += message.body.length;
    return this.hasRoom();
  }
}

function unsupported(what: string): BrokerError {
  return new BrokerError("unsupported", `this KubeMQ server cannot ${what}`);
}
