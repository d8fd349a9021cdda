import type { EventReceive, Request as WireRequest } from "../../../gen/kubemq_pb.ts";
import type {
  Broker,
  BrokerCounters,
  BrokerSubscription,
  EventReceiver,
  PacedSubscription,
  PendingRequest,
  QueueReceiver,
  RequestReceiver,
  StoreReceiver,
  StoreStart,
} from "../../broker/broker.ts";
import { endLease, type InFlight, type LeaseVerdict, putBack, type Send } from "../../broker/broker.ts";
import { requirePolicy } from "../../broker/capabilities.ts";
import { localNameOf } from "../../broker/channel.ts";
import { ChannelTrie } from "../../broker/channel-trie.ts";
import { ActivityLog } from "../../broker/management/activity.ts";
import type { ChannelManager } from "../../broker/management/channel-manager.ts";
import {
  type Message,
  type Pattern,
  type QueuedMessage,
  type QueuePolicy,
  type Request,
  type RequestPattern,
  type Response,
  sizeOf,
} from "../../broker/message.ts";
import { pause } from "../../broker/primitives/timers.ts";
import { queuesForDead } from "../../broker/queues/disposition.ts";
import { deathTagsOf } from "../../broker/queues/header-names.ts";
import { type QueueRule, QueueRules } from "../../broker/queues/rules.ts";
import { withExpiry, withImmediateExpiry } from "../../broker/queues/settings.ts";
import { type EventRoute, Unroutable } from "../../broker/router.ts";
import { Tags } from "../../broker/tags.ts";
import { KUBEMQ_MAX_DELIVERIES } from "../protocol.ts";
import { GATEWAY_CAPABILITIES, requireOfGateway } from "./capabilities.ts";
import { GatewayDeclarations } from "./declarations.ts";
import { EventSender } from "./event-sender.ts";
import { unavailable } from "./failures.ts";
import { KubemqLink } from "./link/link.ts";
import { KubemqManager } from "./manager.ts";
import type { GatewayOptions, GatewaySettings } from "./options.ts";
import { BacklogPoller } from "./queues/backlog-poller.ts";
import { GatewayQueue, type QueueContext } from "./queues/queue.ts";
import { QueueSender } from "./queues/sender.ts";
import { sendRequest } from "./requests.ts";
import { requestSource, sendResponse } from "./responders.ts";
import { EVENT_SOURCE, subscribeToEvents } from "./subscriptions/events.ts";
import { PendingSubscriptions } from "./subscriptions/resuming-stream.ts";
import { SharedSubscriptions } from "./subscriptions/shared.ts";
import { GatewayStoreSubscription, StoreContext } from "./subscriptions/store.ts";
import { checkedSize, contentOf } from "./wire.ts";

/** The share of the memory budget for keeping unsettled messages, which a retry or a dead letter has to copy. */
const KEPT_SHARE = 1 / 8;

/** Until KubeMQ confirms a message, the gateway holds both the message and its encoding. */
function heldBytesOf(message: Message): number {
  return 2 * sizeOf(message);
}

function withDeathTags(message: Message, death: Message["death"]): Message {
  return death ? { ...message, tags: Tags.of(new Map([...message.tags, ...deathTagsOf(death)])) } : message;
}

/** `Broker` over KubeMQ's gRPC service. It keeps nothing that KubeMQ would not give back after a crash. */
export class Gateway implements Broker {
  readonly name = "kubemq";
  readonly counters: BrokerCounters = { deadLettered: 0, expired: 0, overflowed: 0, undeliverable: 0 };
  readonly unroutable = new Unroutable();
  readonly declarations: GatewayDeclarations;
  readonly channels: ChannelManager;
  readonly capabilities = GATEWAY_CAPABILITIES;
  readonly queueRules: QueueRules;
  readonly #link: KubemqLink;
  readonly #activity: ActivityLog;
  readonly #senders: { events: EventSender; store: EventSender; queues: QueueSender };
  readonly #events: SharedSubscriptions<EventReceive, EventReceiver>;
  /** The topics that this gateway's own clients subscribe to. KubeMQ does not tell who else does. */
  readonly #listening = ChannelTrie.ofSubscriptions<object>();
  readonly #isHeard = (topic: string): boolean => this.#listening.match(topic).length > 0;
  readonly #pendingResponders = new PendingSubscriptions();
  readonly #responders: Record<RequestPattern, SharedSubscriptions<WireRequest, RequestReceiver>>;
  readonly #storeContext: StoreContext;
  readonly #queueContext: QueueContext;
  readonly #queues = new Map<string, GatewayQueue>();
  #closing: Promise<void> | undefined;

  constructor(settings: GatewaySettings, options: GatewayOptions) {
    const { clock, queueRules = [], router } = options;
    const link = new KubemqLink(settings, options);
    const poller = new BacklogPoller(link);
    const pendingEvents = new PendingSubscriptions();
    this.#link = link;
    this.queueRules = new QueueRules(Math.min(settings.maxDeliveries, KUBEMQ_MAX_DELIVERIES));
    this.#activity = new ActivityLog(clock);
    this.#events = new SharedSubscriptions(link, pendingEvents, this.#activity, EVENT_SOURCE);
    const responders = (pattern: RequestPattern): SharedSubscriptions<WireRequest, RequestReceiver> =>
      new SharedSubscriptions(link, this.#pendingResponders, this.#activity, requestSource(pattern));
    this.#responders = { commands: responders("commands"), queries: responders("queries") };
    this.#storeContext = new StoreContext(link);
    this.#senders = {
      events: new EventSender(link, pendingEvents, "events"),
      store: new EventSender(link, this.#storeContext.pending, "store"),
      queues: new QueueSender(link, (channel) => poller.wake(channel)),
    };
    const kept = { bytes: 0, limit: settings.maxBufferedBytes * KEPT_SHARE };
    const { counters, queueRules: rules } = this;
    this.#queueContext = {
      link,
      poller,
      counters,
      rules,
      sender: this.#senders.queues,
      kept,
      publish: (event) => this.#publish(event),
    };
    this.channels = new KubemqManager(poller, this.#storeContext, this.#activity);
    this.declarations = new GatewayDeclarations(rules, this.channels);
    this.useQueueRules(queueRules, router);
  }

  get available(): boolean {
    return this.#link.isUp && !this.#closing;
  }

  send({ pattern, message, policy }: Send): InFlight {
    const copies = pattern === "events" ? 1 + this.declarations.countBindings(message.channel) : 1;
    const confirmation =
      pattern === "queues"
        ? this.#enqueue(message, policy)
        : pattern === "events"
          ? this.#publish(message, policy)
          : this.#send(pattern, message);
    return { confirmation, bytes: copies * heldBytesOf(message), pausesSender: false };
  }

  routeOf(topic: string, tags: Tags): EventRoute & { readonly isHeard: boolean } {
    const { topics, queues } = this.declarations.router.route(topic, tags, this.#isHeard) ?? {
      topics: [topic],
      queues: [],
    };
    return { topics, queues, isHeard: topics.some(this.#isHeard) };
  }

  /** Sends an event to each queue and topic that it is routed to. KubeMQ takes those copies one by one. */
  #publish(event: Message, asked?: QueuePolicy): Promise<void> {
    const { channel, tags, death } = event;
    const { topics, queues: bound, isHeard } = this.routeOf(channel, tags);
    const queues = death ? queuesForDead(event, death, bound, isHeard) : bound;
    if (queues.length === 0 && !isHeard) this.unroutable.count(channel);
    if (queues.length === 0 && topics.length === 1 && topics[0] === channel && !death)
      return this.#send("events", event);
    const copy = { ...withDeathTags(event, death), topic: localNameOf(channel) };
    const policy = death ? {} : asked;
    if (policy && queues.length > 0) requirePolicy(this.capabilities, policy);
    const all = Promise.all([
      ...queues.map((queue) => this.#enqueue({ ...copy, channel: queue }, policy)),
      ...topics.map((topic) => this.#send("events", { ...copy, channel: topic })),
    ]).then(() => {});
    all.catch(() => {});
    return all;
  }

  #enqueue(message: Message, asked?: QueuePolicy): Promise<void> {
    if (asked) requirePolicy(this.capabilities, asked);
    if (this.declarations.hasGone(message.channel)) {
      this.counters.undeliverable++;
      return Promise.resolve();
    }
    const hasTaker = (): boolean => this.#queues.get(message.channel)?.hasIdleConsumer === true;
    const settings = this.queueRules.of(message.channel);
    const policy = asked && withImmediateExpiry(asked, settings, hasTaker, this.#link.clock);
    return this.#send("queues", withDeathTags(message, asked?.death), withExpiry(policy, settings, this.#link.clock));
  }

  sendTogether(sends: readonly Send[], answers: readonly LeaseVerdict[]): InFlight {
    const sendAll = async (): Promise<unknown> => {
      for (const { message } of sends) checkedSize(contentOf(message), this.#link.maxMessageBytes);
      return Promise.all(sends.map((each) => this.send(each).confirmation));
    };
    const committed = sendAll().then(
      async () => void (await Promise.all(answers.map(({ lease, verdict }) => endLease(lease, verdict)))),
      (error: unknown) => {
        putBack(answers);
        throw error;
      },
    );
    committed.catch(() => {});
    return {
      confirmation: committed,
      bytes: sends.reduce((total, { message }) => total + heldBytesOf(message), 0),
      pausesSender: sends.some(({ pattern }) => pattern === "events"),
    };
  }

  async replace(): Promise<void> {
    requireOfGateway("actions on single messages");
  }

  stableIdOf({ id, timestamp, sequence }: QueuedMessage): string {
    return id ? id.replace(/[^\w.-]/g, "_") : `${timestamp.toString(36)}.${sequence}`;
  }

  useQueueRules(rules: readonly QueueRule[], router = this.declarations.router): void {
    this.declarations.router = router;
    this.queueRules.use(rules, router.hosts);
  }

  request(request: Request): PendingRequest {
    checkedSize(contentOf(request), this.#link.maxMessageBytes);
    this.#activity.countSent(request.pattern, request);
    return sendRequest(this.#link, request, this.#pendingResponders);
  }

  respond(replyTo: string, response: Response): Promise<void> {
    return sendResponse(this.#link, replyTo, response);
  }

  subscribeToRequests(
    pattern: RequestPattern,
    channel: string,
    group: string,
    receiver: RequestReceiver,
  ): BrokerSubscription {
    return this.#responders[pattern].join(channel, group, receiver);
  }

  subscribeToEvents(channel: string, group: string, receiver: EventReceiver): BrokerSubscription {
    const subscription = subscribeToEvents(this.#events, channel, group, receiver);
    this.#listening.add(channel, subscription);
    const close = (): void => {
      this.#listening.remove(channel, subscription);
      subscription.close();
    };
    return { live: subscription.live, close };
  }

  subscribeToStore(channel: string, group: string, start: StoreStart, receiver: StoreReceiver): PacedSubscription {
    const activity = this.#activity.of("store", channel);
    return new GatewayStoreSubscription(this.#storeContext, { channel, group, start, activity }, receiver);
  }

  subscribeToQueue(channel: string, receiver: QueueReceiver): PacedSubscription {
    const queue: GatewayQueue =
      this.#queues.get(channel) ??
      new GatewayQueue(this.#queueContext, channel, this.#activity, () => {
        if (this.#queues.get(channel) === queue) this.#queues.delete(channel);
      });
    this.#queues.set(channel, queue);
    return queue.subscribe(receiver);
  }

  close(): Promise<void> {
    this.#closing ??= this.#finish();
    return this.#closing;
  }

  #send(pattern: Exclude<Pattern, "commands" | "queries">, message: Message, policy?: QueuePolicy): Promise<void> {
    if (this.#closing) throw unavailable();
    const confirmation = this.#senders[pattern].send(message, policy);
    const count = (): void => void this.#activity.countSent(pattern, message);
    // KubeMQ refuses no event, and a callback for each would slow them.
    if (pattern === "events") count();
    else confirmation.then(count, () => {});
    return confirmation;
  }

  async #finish(): Promise<void> {
    const sends = Object.values(this.#senders).map((sender) => sender.drained);
    const verdicts = [...this.#queues.values()].map((queue) => queue.settling);
    await pause(this.#link.clock, this.#link.replyMs, Promise.all([...sends, ...verdicts]));
    this.#link.close();
    await Promise.all(sends);
  }
}
