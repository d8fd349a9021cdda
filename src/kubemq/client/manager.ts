import type { CallOptions } from "@connectrpc/connect";
import { defer } from "../../broker/confirmation.ts";
import { BrokerError } from "../../broker/errors.ts";
import { type ActivityLog, ChannelActivity } from "../../broker/management/activity.ts";
import {
  type ActionResult,
  type BrokerTotals,
  type BrowseQuery,
  type ChannelInfo,
  type ChannelManager,
  type ChannelQuery,
  type DurablePattern,
  type FindQuery,
  type MessageAction,
  type SearchSlice,
  UNKNOWN_TOTALS,
} from "../../broker/management/channel-manager.ts";
import { filters, matcherOf, nameMatcherOf } from "../../broker/management/search.ts";
import { PATTERNS, type Pattern, type QueuedMessage, type StoredMessage } from "../../broker/message.ts";
import { pause } from "../../broker/primitives/timers.ts";
import { holdsDeadLetters } from "../../broker/queues/dead-letters.ts";
import { Tags } from "../../broker/tags.ts";
import { channelTypeOf, MANAGEMENT_CHANNEL, MAX_RECEIVED_MESSAGES } from "../protocol.ts";
import { requireOfGateway } from "./capabilities.ts";
import { refusalIn, unavailable } from "./failures.ts";
import type { KubemqClient } from "./link/connection.ts";
import type { KubemqLink } from "./link/link.ts";
import type { BacklogPoller } from "./queues/backlog-poller.ts";
import { type Backlogs, backlogIn } from "./queues/backlogs.ts";
import { POLL_MS } from "./queues/downstream.ts";
import { takeAll } from "./queues/moving.ts";
import { sendRequest } from "./requests.ts";
import { GatewayStoreSubscription, type StoreContext } from "./subscriptions/store.ts";
import { queuedOf } from "./wire.ts";

/** KubeMQ does not mark the end of a store's messages, so a silence this long is taken for the end. */
const END_OF_STORE_MS = 150;
/** How far KubeMQ's clock may be ahead of ours. */
const CLOCK_SKEW_MS = 2000;
const SLICE_BYTES = 4 * 1024 * 1024;

/** What an operator can see and do in KubeMQ. It lists only queues, so other channels are known from our own use. */
export class KubemqManager implements ChannelManager {
  readonly #link: KubemqLink;
  readonly #poller: BacklogPoller;
  readonly #store: StoreContext;
  readonly #activity: ActivityLog;

  constructor(poller: BacklogPoller, store: StoreContext, activity: ActivityLog) {
    this.#link = store.link;
    this.#poller = poller;
    this.#store = store;
    this.#activity = activity;
  }

  async list(query: ChannelQuery): Promise<{ channels: ChannelInfo[]; total: number }> {
    const patterns = query.pattern ? [query.pattern] : PATTERNS;
    const backlogs = patterns.includes("queues") ? await this.#backlogs(query.name ? [query.name] : []) : undefined;
    const matches = nameMatcherOf(query);
    const namesOf = (pattern: Pattern): (readonly [Pattern, string])[] => {
      const names = new Set([...this.#activity.names(pattern), ...((pattern === "queues" && backlogs?.keys()) || [])]);
      return Array.from(names, (name) => [pattern, name]);
    };
    const rows = (query.order === "busy" ? this.#activity.busiest(patterns) : patterns.flatMap(namesOf))
      .filter(([, name]) => matches(name))
      .map(([pattern, name]) => {
        const { depth = null, lastSequence = null } = (pattern === "queues" && backlogIn(backlogs, name)) || {};
        return { pattern, name, depth, lastSequence };
      });
    const byDepth = query.order === "depth";
    if (query.order !== "busy")
      rows.sort(
        (a, b) => (byDepth && (b.depth ?? -1) - (a.depth ?? -1)) || Number(a.name > b.name) - Number(a.name < b.name),
      );
    const page = rows.slice(query.offset, query.offset + query.limit);
    const channels = page.map((row) => ({ ...this.#activity.describe(row.pattern, row.name), ...row }));
    return { channels, total: rows.length };
  }

  async totals(): Promise<BrokerTotals> {
    if (!this.#link.isUp) throw unavailable();
    const backlogs = await this.#poller.ask([]);
    if (!backlogs) return UNKNOWN_TOTALS;
    const totals = { ...UNKNOWN_TOTALS, queued: 0, deadLetters: 0 };
    for (const [name, { depth }] of backlogs) {
      totals.queued += depth;
      if (holdsDeadLetters(name)) totals.deadLetters += depth;
    }
    return totals;
  }

  async browse(pattern: DurablePattern, channel: string, query: BrowseQuery): Promise<StoredMessage[]> {
    const page = new BrowsePage(query);
    if (pattern === "store") await this.#readStore(channel, query.after, page);
    else {
      const { head } = await this.#peek(channel, query.after > 0 ? MAX_RECEIVED_MESSAGES : query.limit);
      for (const message of head) if (message.sequence > query.after && page.hasRoom()) page.add(message);
    }
    return page.messages;
  }

  async find(pattern: DurablePattern, channel: string, query: FindQuery): Promise<SearchSlice> {
    const { from, limit } = query;
    if (query.backwards) requireOfGateway("reading backwards");
    if ((query.state ?? "waiting") !== "waiting") requireOfGateway("access to held or delayed messages");
    const wanted = filters(query) ? MAX_RECEIVED_MESSAGES : limit + 1;
    const page = new BrowsePage({ after: from, limit: wanted, maxBytes: SLICE_BYTES });
    let beyond = { anyBehind: false, outOfReach: 0, hasMore: false };
    if (pattern === "store") {
      const hasCaughtUp = await this.#readStore(channel, from, page);
      beyond = { ...beyond, anyBehind: from > 0, hasMore: !hasCaughtUp };
    } else {
      const { head, outOfReach } = await this.#peek(channel, from > 0 ? MAX_RECEIVED_MESSAGES : wanted);
      const rest = head.filter(({ sequence }) => sequence > from);
      for (const message of rest) if (page.hasRoom()) page.add(message);
      beyond = { anyBehind: rest.length < head.length, outOfReach, hasMore: page.messages.length < rest.length };
    }
    const state = pattern === "queues" ? ("waiting" as const) : undefined;
    const matching = page.messages.map((message) => ({ message, state })).filter(matcherOf(query));
    const messages = matching.slice(0, limit);
    const isCut = matching.length > limit;
    const last = isCut ? messages.at(-1)?.message : page.messages.at(-1);
    const { hasMore, ...rest } = beyond;
    const scanned = last ? page.messages.indexOf(last) + 1 : 0;
    return { ...rest, messages, scanned, next: isCut || hasMore ? last?.sequence : undefined };
  }

  async countDeaths(queue: string): ReturnType<ChannelManager["countDeaths"]> {
    const { head, outOfReach } = await this.#peek(queue, MAX_RECEIVED_MESSAGES);
    const deaths = head.flatMap(({ death }) => (death ? { cause: death.cause, reason: death.reason, count: 1 } : []));
    return { deaths, next: undefined, outOfReach };
  }

  async act(
    pattern: DurablePattern,
    channel: string,
    action: MessageAction,
    sequences?: readonly number[],
    through?: number,
  ): Promise<ActionResult> {
    if (pattern === "store") requireOfGateway("purging a store");
    if (sequences) requireOfGateway("actions on single messages");
    if (action.kind === "deliver now") requireOfGateway("access to held or delayed messages");
    // KubeMQ's own purge takes no bound, and also discards what arrives in the next second.
    if (action.kind !== "discard" || through !== undefined)
      return { ...(await takeAll(this.#link, channel, await this.#depthOf(channel), action, through)), held: null };
    const request = { ...this.#about(channel), WaitTimeSeconds: 1 };
    const { AffectedMessages } = await this.#call((client, options) => client.ackAllQueueMessages(request, options));
    return { count: Number(AffectedMessages), held: null, skipped: 0 };
  }

  async setPaused(): Promise<void> {
    requireOfGateway("pausing a queue");
  }

  create(pattern: Pattern, channel: string): Promise<void> {
    return this.#manage("create", pattern, channel);
  }

  async delete(pattern: Pattern, channel: string): Promise<void> {
    await this.#manage("delete", pattern, channel);
    this.#activity.forget(pattern, channel);
  }

  async backup(): Promise<void> {
    requireOfGateway("local storage");
  }

  async #backlogs(names: string[]): Promise<Backlogs | undefined> {
    await this.#link.withinGrace(this.#link.whenUp());
    return this.#poller.ask(names, names.length > 0 ? names : this.#activity.names("queues"));
  }

  async #depthOf(channel: string): Promise<number | undefined> {
    return backlogIn(await this.#backlogs([channel]), channel)?.depth;
  }

  /** Returns a queue's first `limit` messages, and the number of messages that lie too deep for any peek. */
  async #peek(channel: string, limit: number): Promise<{ head: QueuedMessage[]; outOfReach: number }> {
    const depth = await this.#depthOf(channel);
    // KubeMQ waits a second if it is asked for more messages than the queue has.
    const count = Math.min(limit, MAX_RECEIVED_MESSAGES, depth ?? MAX_RECEIVED_MESSAGES);
    if (count === 0) return { head: [], outOfReach: 0 };
    const request = { ...this.#about(channel), MaxNumberOfMessages: count, WaitTimeSeconds: 1, IsPeak: true };
    const { Messages } = await this.#call((client, options) => client.receiveQueueMessages(request, options));
    // The reply's ReceiveCount includes this peek, although KubeMQ does not store that count.
    const head = Messages.map((wire) => queuedOf(wire, channel, Math.max((wire.Attributes?.ReceiveCount ?? 0) - 1, 0)));
    const reach = head.length < count ? head.length : MAX_RECEIVED_MESSAGES;
    return { head: head.sort((a, b) => a.sequence - b.sequence), outOfReach: Math.max((depth ?? 0) - reach, 0) };
  }

  /** Fills `page` from a store. Returns true if it has read every message that was stored when it began. */
  async #readStore(channel: string, after: number, page: BrowsePage): Promise<boolean> {
    const startedAt = this.#link.clock.now();
    // A busy channel never falls silent, so reading also stops at a message that was sent after the start.
    const isAtPresent = (): boolean => (page.messages.at(-1)?.timestamp ?? 0) > startedAt + CLOCK_SKEW_MS;
    const done = defer();
    const start = { from: "sequence", sequence: after + 1 } as const;
    const subscription = new GatewayStoreSubscription(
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
      for (let seen = -1; page.hasRoom() && seen < page.messages.length && !isAtPresent(); ) {
        seen = page.messages.length;
        await Promise.race([
          done.promise,
          pause(this.#link.clock, END_OF_STORE_MS + this.#link.roundTripMs, done.promise),
        ]);
      }
      return page.hasRoom() || isAtPresent();
    } finally {
      subscription.close();
    }
  }

  /** KubeMQ does not say whether it can manage channels. Its community server lets these requests time out. */
  async #manage(action: "create" | "delete", pattern: Pattern, channel: string): Promise<void> {
    const response = await sendRequest(this.#link, {
      pattern: "queries",
      channel: MANAGEMENT_CHANNEL,
      metadata: `${action}-channel`,
      tags: Tags.from({ channel_type: channelTypeOf(pattern), channel, client_id: this.#link.clientId }),
      body: new Uint8Array(),
      timeoutMs: this.#link.replyMs,
    }).answer.catch((failure: BrokerError) => {
      if (failure.failure !== "timeout") throw failure;
      throw new BrokerError("unsupported", `this KubeMQ server cannot ${action} a channel`);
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

class BrowsePage {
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

  /** Returns true if the page has room for another message. */
  add(message: StoredMessage): boolean {
    this.messages.push(message);
    this.#bytes += message.body.length;
    return this.hasRoom();
  }
}
