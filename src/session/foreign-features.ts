// Finds what means something to another broker and is off here, for the compatibility report.
import type { Broker } from "../broker/broker.ts";
import { BoundedMap } from "../broker/primitives/bounded-map.ts";
import { GROUP, PRIORITY } from "../broker/queues/header-names.ts";
import type { Headers } from "../codec/frame.ts";
import type { RawFrame } from "../codec/parser/raw-frame.ts";
import type { ForeignFeature, ForeignFeatureKind } from "../telemetry/telemetry.ts";
import type { ConnectedClient } from "./client.ts";
import type { Route } from "./destinations/destination.ts";
import {
  type Destination,
  KNOWN_PREFIXES,
  namesTemporary,
  patternNamedBy,
  prefixOf,
  VIRTUAL_TOPIC_QUEUE,
} from "./destinations/destination.ts";
import { standardSpellingOf } from "./destinations/spelling.ts";
import { QUEUE_ARGUMENTS } from "./headers/queue-arguments.ts";
import { SCHEDULE_HEADERS } from "./headers/queue-policy.ts";
import { type Behaviours, type DefaultPattern, type FeatureTest, remedyFor } from "./profiles.ts";

type NamedPattern = Destination["pattern"] | "none";

/** Our own headers that a SEND may carry to no effect: the first two outside a queue, and the last always. */
const MISPLACED = [PRIORITY, GROUP, "stompgate-delay"];
const IGNORED_ON_SEND = ["priority", "x-*", "activemq.*", "AMQ_*", "_AMQ_*", "JMSXGroup*", ...MISPLACED];
/** For the vocabulary, where `*` makes a prefix, and the first match counts. */
// biome-ignore format: a list of names
export const FOREIGN_ON_SEND = [
  ...SCHEDULE_HEADERS.keys(), ...QUEUE_ARGUMENTS, "persistent", "reply-to", "JMSXGroupID", "_AMQ_GROUP_ID", "_AMQ_DUPL_ID",
  "x-deduplication-header", "destination-type", ...IGNORED_ON_SEND,
];
const ON_SEND = new RegExp(`^(${IGNORED_ON_SEND.join("|").replaceAll(".", "\\.").replaceAll("*", "[^]*")})$`);
const ON_SUBSCRIPTION =
  /^(priority$|x-|activemq\.|durable|persistent$|auto-delete$|exclusive$|browser$|no-local$|consumer-window-size$|transformation$)/;
const LOOSE_NAME = /[:;]|\S \S|^[./]|[./]$|[./][./]/;
/** Clients can invent header names without end. */
const MAX_REMEMBERED = 1024;

const always: FeatureTest = () => true;
const durable: FeatureTest = (has) => has.durableSubscriptions;
const queueArguments: FeatureTest = (has) => has.queueArguments;

/** Ordinary use that another profile would treat differently. The report lists it, and leaves the operator to judge. */
const HABITS = {
  NACK: (has) => has.nackDeadLetters,
  "NACK on a topic": (has) => has.acknowledgedTopics,
  "ack timeout": (has) => has.queueAckTimeoutSeconds === 0 || has.queueAckTimeoutSeconds >= 1800,
  "large prefetch": (has) => has.prefetch !== undefined,
  "fast heart-beats": (has) => has.followsHeartBeats,
  "line feed in a header": (has) => has.escapesLineFeedsIn11,
  "dropped events": (has) => !has.countsWaitingEvents,
} satisfies Record<string, FeatureTest>;

/** The test for the behaviour that makes a SEND's header take effect. Undefined means that no profile acts on it. */
function featureTestOnSend(name: string, pattern: NamedPattern): FeatureTest | undefined {
  const schedule = SCHEDULE_HEADERS.get(name);
  if (pattern === "events") return name === "persistent" ? durable : undefined;
  if (pattern !== "queues") return undefined;
  if (schedule) return schedule.ambiguous ? (has) => has.foreignHeaders : always;
  if (name === PRIORITY || name === GROUP) return always;
  return QUEUE_ARGUMENTS.includes(name) ? queueArguments : (has) => has.headerSpellings.has(name);
}

function featureTestOnSubscribe(name: string, pattern: NamedPattern): FeatureTest | undefined {
  const isDurability = name === "durable" || name === "persistent" || name === "x-queue-name";
  if (pattern === "store") return name === "activemq.retroactive" ? always : undefined;
  if (pattern === "events" && (isDurability || name === "auto-delete" || SUBSCRIPTION_NAMES.includes(name)))
    return durable;
  if (pattern !== "queues") return undefined;
  if (name === "activemq.prefetchSize" || name === "browser") return always;
  if (name === "activemq.exclusive") return (has) => has.exclusiveConsumers;
  if (name === "auto-delete") return (has) => has.temporaryQueues && has.autoDeleteQueues;
  return isDurability || name === "exclusive" || QUEUE_ARGUMENTS.includes(name) ? queueArguments : undefined;
}

/** Knows, for one server's settings, which features are off. */
export class ForeignFeatures {
  readonly argumentsOfWriter: ForeignFeature = {
    kind: "ignored header",
    name: "queue arguments from a client that may not read",
  };
  readonly #has: Behaviours;
  readonly #rules: Broker["queueRules"];
  readonly #features = new BoundedMap<string, ForeignFeature | undefined>(MAX_REMEMBERED);
  /** By pattern and header. */
  readonly #onSend = new Map<NamedPattern, Map<string, ForeignFeature | undefined>>();
  #virtualHost: string | undefined;

  constructor(has: Behaviours, rules: Broker["queueRules"]) {
    this.#rules = rules;
    this.#has = has;
  }

  /**
   * Whether `host` differs from the first virtual host that a client named. Most clients put the server's address in
   * that header, so addresses do not count.
   */
  isAnotherVirtualHost(host: string | undefined): boolean {
    if (!host || /^(localhost|[\d.]+|\[?[\da-f]*:[\da-f:.]*\]?)(:\d+)?$/i.test(host)) return false;
    this.#virtualHost ??= host;
    return host !== this.#virtualHost;
  }

  noteHabit(client: ConnectedClient, name: keyof typeof HABITS): void {
    client.noteForeign(this.#unless(HABITS[name], "habit", name));
  }

  /** Accepts an invalid destination too, because a frame that is refused for one feature may use others. */
  inDestination(text: string, subscribing: boolean, routingType?: DefaultPattern): ForeignFeature[] {
    const { last, nameAt } = prefixOf(text, this.#has);
    const { isOn, advice } = KNOWN_PREFIXES.get(last) ?? {};
    const pattern = this.#patternOf(text, routingType);
    const name = text.slice(nameAt);
    const segments = name.split(/[./]/);
    const isFilter = subscribing && (pattern === "events" || pattern === "queues");
    const isRespelt = subscribing && last !== "" && !advice && pattern !== "none" && name.includes(".");
    if (pattern === "reply") return [];
    // biome-ignore format: each use, and what offers it, reads as a table
    const uses: [used: unknown, FeatureTest | undefined, ForeignFeatureKind, string][] = [
      [advice, isOn, "foreign prefix", last],
      [last === "" && !routingType, undefined, "no prefix", "no prefix"],
      [LOOSE_NAME.test(name) && !advice, (has) => has.looseNames, "refused name", "loose name"],
      [isFilter && pattern === "queues" && segments.some((each) => each === "*" || each === ">"), (has) => has.queueWildcards, "refused name", "wildcard on a queue"],
      [isFilter && segments.includes("#"), (has) => has.wildcards.has("#") && (pattern === "events" || has.queueWildcards), "destination", pattern === "events" ? "#" : "# on a queue"],
      [isFilter && segments.includes(">"), (has) => has.wildcards.has(">"), "destination", ">"],
      [name.includes(","), (has) => has.compositeDestinations, "destination", "comma"],
      [name.includes("?consumer."), undefined, "destination", "destination options"],
      [pattern === "queues" && subscribing && VIRTUAL_TOPIC_QUEUE.test(name), (has) => has.virtualTopics && has.durableSubscriptions, "destination", "virtual topic"],
      [isRespelt && text !== standardSpellingOf(pattern, name), (has) => has.echoDestination, "destination", "dotted destination"],
    ];
    return uses.flatMap(([used, isOn, kind, feature]) => (used ? (this.#unless(isOn, kind, feature) ?? []) : []));
  }

  /** `names` are the frame's watched headers. */
  noteInSend(
    client: ConnectedClient,
    { destinations, foreign }: Route,
    frame: RawFrame,
    names: readonly string[],
  ): void {
    for (const feature of foreign) client.noteForeign(feature);
    if (names.length === 0) return;
    const [{ pattern, channel }] = destinations;
    const ranks = pattern === "queues" && names.includes("priority") && this.#rules.of(channel).priority;
    this.#noteSendHeaders(client, pattern, frame, ranks ? names.filter((name) => name !== "priority") : names);
  }

  /** `isQueued` is true if the subscription reads from a queue, as a durable subscription to a topic does. */
  noteInSubscribe(client: ConnectedClient, headers: Headers, routingType?: DefaultPattern, isQueued = false): void {
    const text = headers.get("destination") ?? "";
    const pattern = this.#patternOf(text, routingType);
    if (text) for (const feature of this.inDestination(text, true, routingType)) client.noteForeign(feature);
    if (headers.get("selector")) client.noteForeign(this.#unless((has) => has.selectors, "selector", "selector"));
    if (pattern === "events" && headers.has("prefetch-count") && headers.get("ack")?.startsWith("client"))
      client.noteForeign(this.#unless((has) => has.acknowledgedTopics, "ignored header", "prefetch-count"));
    for (const name of headers.keys()) {
      if (!ON_SUBSCRIPTION.test(name)) continue;
      const isOn =
        featureTestOnSubscribe(name, pattern) ?? (isQueued ? featureTestOnSubscribe(name, "queues") : undefined);
      client.noteForeign(
        this.#unless(
          isExchange(name, headers.get(name)) ? undefined : isOn,
          "ignored header",
          name,
          `subscribe ${pattern}`,
        ),
      );
    }
  }

  noteInRefused(client: ConnectedClient, frame: RawFrame, names: readonly string[]): void {
    if (usesTransactions(frame))
      client.noteForeign(this.#unless((has) => has.transactions, "transaction", "transaction"));
    if (frame.command === "SUBSCRIBE") this.noteInSubscribe(client, frame.trimmedHeaders);
    if (frame.command !== "SEND") return;
    const text = frame.get("destination") ?? "";
    if (text) for (const feature of this.inDestination(text, false)) client.noteForeign(feature);
    this.#noteSendHeaders(client, this.#patternOf(text), frame, names);
  }

  #noteSendHeaders(client: ConnectedClient, pattern: NamedPattern, frame: RawFrame, names: readonly string[]): void {
    const known = this.#onSend.get(pattern) ?? new BoundedMap<string, ForeignFeature | undefined>(MAX_REMEMBERED);
    if (known.size === 0) this.#onSend.set(pattern, known);
    for (const name of names) {
      if (!known.has(name)) known.set(name, this.#onSendHeader(name, pattern));
      const feature = known.get(name);
      if (feature && isMeant(name, frame)) client.noteForeign(feature);
    }
  }

  #onSendHeader(name: string, pattern: NamedPattern): ForeignFeature | undefined {
    const schedule = SCHEDULE_HEADERS.get(name);
    if (name === "reply-to") return this.#unless((has) => has.temporaryQueues, "destination", "temporary reply-to");
    if (!schedule && !ON_SEND.test(name) && !(name === "persistent" && pattern === "events")) return undefined;
    // Expiry and priority matter only to messages that wait. Events wait only in durable subscriptions, where both
    // work.
    const isForWaiting = schedule?.sets === "expiresAt" || this.#has.headerSpellings.get(name) === PRIORITY;
    if (pattern === "events" && isForWaiting && this.#has.durableSubscriptions && this.#has.foreignHeaders)
      return undefined;
    const kind = schedule && pattern === "queues" ? "header needs setting" : "ignored header";
    return this.#unless(featureTestOnSend(name, pattern), kind, name, `send ${pattern}`);
  }

  #patternOf(text: string, routingType?: DefaultPattern): NamedPattern {
    return patternNamedBy(text, this.#has) ?? routingType ?? this.#has.defaultPattern;
  }

  /** Returns the feature to report, or undefined if the server has the feature on. */
  #unless(
    isOn: FeatureTest | undefined,
    kind: ForeignFeatureKind,
    name: string,
    where = "",
  ): ForeignFeature | undefined {
    if (isOn?.(this.#has)) return undefined;
    const key = `${kind} ${where} ${Boolean(isOn)} ${name}`;

    if (!this.#features.has(key)) this.#features.set(key, { kind, name, remedy: isOn && remedyFor(isOn, this.#has) });
    return this.#features.get(key);
  }
}

export function usesTransactions(frame: RawFrame): boolean {
  const { command } = frame;
  return command === "BEGIN" || command === "COMMIT" || command === "ABORT" || Boolean(frame.get("transaction"));
}

/** Dead letters can go to a queue, but not through an exchange. */
function isExchange(name: string, value: string | undefined): boolean {
  return name === "x-dead-letter-exchange" && Boolean(value);
}

/** Whether the header's value asks for anything. Some clients send `expires:0` and the like with every message. */
function isMeant(name: string, frame: RawFrame): boolean {
  if (name === "reply-to") return namesTemporary(frame.get(name));
  if (name === "persistent") return frame.get(name) === "true";
  return name === "expiration" || !SCHEDULE_HEADERS.has(name) || frame.get(name) !== "0";
}

/** The headers that name a durable subscription: ActiveMQ's, with its old misspelling, and Artemis's. */
export const SUBSCRIPTION_NAMES = [
  "activemq.subscriptionName",
  "activemq.subcriptionName",
  "durable-subscription-name",
  "durable-subscriber-name",
];
