// What each profile does. Code asks for a behaviour, and never for a profile's name.

import { ANY_SEGMENTS } from "../broker/channel.ts";
import { DEDUP_ID, GROUP, PRIORITY } from "../broker/queues/header-names.ts";
import { describeRemedy } from "../telemetry/advice.ts";
import type { Remedy } from "../telemetry/telemetry.ts";

export const PROFILE_NAMES = ["kubemq", "activemq", "rabbitmq"] as const;
export type ProfileName = (typeof PROFILE_NAMES)[number];
export type DefaultPattern = "events" | "queues" | "store" | "none";

/** The behaviours that can be turned on alone, and their variables. */
export const SWITCHES = {
  transactions: "STOMPGATE_TRANSACTIONS",
  selectors: "STOMPGATE_SELECTORS",
  durableSubscriptions: "STOMPGATE_DURABLE_SUBSCRIPTIONS",
  temporaryQueues: "STOMPGATE_TEMPORARY_QUEUES",
  looseNames: "STOMPGATE_LOOSE_NAMES",
  foreignHeaders: "STOMPGATE_FOREIGN_HEADERS",
  echoDestination: "STOMPGATE_ECHO_DESTINATION",
} as const;
export type Switch = keyof typeof SWITCHES;

export interface Behaviours extends Readonly<Record<Switch, boolean>> {
  // These three also have settings of their own, which override the profile.
  readonly defaultPattern: DefaultPattern;
  readonly heartbeatMs: number;
  /** 0 means no ack timeout. */
  readonly queueAckTimeoutSeconds: number;

  /** CONNECTED states the intervals that were agreed, and not our offer. */
  readonly followsHeartBeats: boolean;
  /** The default prefetch of each subscription. If undefined, a connection's subscriptions to a queue share 64. */
  readonly prefetch: number | undefined;
  readonly nackDeadLetters: boolean;
  /** Other names for our headers on a SEND. */
  readonly headerSpellings: ReadonlyMap<string, string>;
  /** `activemq.exclusive` on SUBSCRIBE. */
  readonly exclusiveConsumers: boolean;
  /** `x-message-ttl` and its like. `x-queue-name` then also wins over the other ways to name a durable subscription. */
  readonly queueArguments: boolean;
  /** `auto-delete` on a SUBSCRIBE to a queue. It needs temporary queues too. */
  readonly autoDeleteQueues: boolean;

  /** The segments that are wildcards, and what each is in a filter. */
  readonly wildcards: ReadonlyMap<string, string>;
  /** Refuse `#` and `+` in a topic's SUBSCRIBE. They would be read as ordinary characters, and match nothing. */
  readonly refusesOtherWildcards: boolean;
  readonly queueWildcards: boolean;
  /** Artemis's `address::queue`, and a strict reading of `destination-type` and `subscription-type`. */
  readonly routingTypes: boolean;
  /** `a,b`, and ActiveMQ's `queue://a` and `a?options`. */
  readonly compositeDestinations: boolean;
  /** ActiveMQ's `Consumer.<name>.VirtualTopic.<topic>` queues. They need `durableSubscriptions` too. */
  readonly virtualTopics: boolean;
  /** `/exchange/` and `/amq/queue/`. */
  readonly exchanges: boolean;
  /** A queue that stands for all the dead-letter queues. */
  readonly sharedDeadLetterQueue: string | undefined;

  readonly stableMessageIds: boolean;
  /** How a queue's MESSAGE says that it was sent elsewhere: in `original-destination`, or in `destination` itself. */
  readonly originIn: "nothing" | "own header" | "destination";
  readonly marksFirstDeliveries: boolean;
  readonly mirrorsContentLength: boolean;
  /** Every message has `timestamp`, `priority` and `expires`. */
  readonly stampsMessages: boolean;
  readonly escapesLineFeedsIn11: boolean;
  /** A topic subscription that acknowledges is a temporary queue. */
  readonly acknowledgedTopics: boolean;
  /** Whether the outbox's limit on waiting frames applies to events too. If not, only the limit on bytes does. */
  readonly countsWaitingEvents: boolean;

  /** The RECEIPT of a SEND in a transaction comes with the COMMIT. */
  readonly receiptsWaitForCommit: boolean;
  /** A delivery that is answered in an open transaction makes room for the next. */
  readonly transactedAcksMakeRoom: boolean;
  /** A SEND whose `reply-to` is a temporary queue subscribes to it. */
  readonly subscribesToReplies: boolean;
  /** How the address of a temporary queue begins. */
  readonly replyQueuePrefix: "/remote-temp-queue/" | "/reply-queue/";
}

// biome-ignore format: a behaviour and its three values read as a table
const TABLE: { readonly [Name in keyof Behaviours]: readonly [Behaviours[Name], Behaviours[Name], Behaviours[Name]] } = {
  //                        kubemq    activemq  rabbitmq
  transactions:           [ false,    true,     true ],
  selectors:              [ false,    true,     true ],
  durableSubscriptions:   [ true,     true,     true ],
  temporaryQueues:        [ false,    true,     true ],
  looseNames:             [ false,    true,     true ],
  foreignHeaders:         [ false,    true,     true ],
  echoDestination:        [ false,    true,     true ],
  defaultPattern:         [ "events", "queues", "events" ],
  heartbeatMs:            [ 10_000,   1000,     1000 ],
  queueAckTimeoutSeconds: [ 30,       0,        1800 ],
  followsHeartBeats:      [ false,    true,     true ],
  prefetch:               [ undefined, 1000,    1000 ],
  nackDeadLetters:        [ false,    true,     false ],
  exclusiveConsumers:     [ false,    true,     false ],
  queueArguments:         [ false,    false,    true ],
  autoDeleteQueues:       [ true,     false,    true ],
  refusesOtherWildcards:  [ true,     false,    false ],
  queueWildcards:         [ false,    true,     false ],
  routingTypes:           [ false,    true,     false ],
  compositeDestinations:  [ false,    true,     false ],
  virtualTopics:          [ true,     true,     false ],
  exchanges:              [ false,    false,    true ],
  sharedDeadLetterQueue:  [ undefined, "ActiveMQ.DLQ", undefined ],
  originIn:               [ "nothing", "own header", "destination" ],
  stableMessageIds:       [ false,    true,     true ],
  marksFirstDeliveries:   [ false,    false,    true ],
  mirrorsContentLength:   [ false,    true,     false ],
  stampsMessages:         [ false,    true,     false ],
  escapesLineFeedsIn11:   [ false,    true,     true ],
  acknowledgedTopics:     [ false,    false,    true ],
  countsWaitingEvents:    [ true,     false,    false ],
  receiptsWaitForCommit:  [ false,    false,    true ],
  transactedAcksMakeRoom: [ false,    true,     false ],
  subscribesToReplies:    [ false,    false,    true ],
  replyQueuePrefix:       [ "/remote-temp-queue/", "/remote-temp-queue/", "/reply-queue/" ],
  wildcards: [
    new Map([["*", "*"], [">", ">"]]),
    new Map([["*", "*"], [">", ANY_SEGMENTS], ["#", ANY_SEGMENTS]]),
    new Map([["*", "*"], ["#", ANY_SEGMENTS]]),
  ],
  headerSpellings: [
    new Map(),
    new Map([["priority", PRIORITY], ["JMSXGroupID", GROUP], ["_AMQ_GROUP_ID", GROUP], ["_AMQ_DUPL_ID", DEDUP_ID]]),
    new Map([["priority", PRIORITY], ["x-deduplication-header", DEDUP_ID]]),
  ],
};

export function behavioursOf(profile: ProfileName): Behaviours {
  const column = PROFILE_NAMES.indexOf(profile);
  return Object.fromEntries(Object.entries(TABLE).map(([name, row]) => [name, row[column]])) as unknown as Behaviours;
}

/** Whether some behaviours include a feature. */
export type FeatureTest = (behaviours: Behaviours) => boolean;

/** The one setting that would turn a feature on, if there is such, and the profiles that have it. */
export function remedyFor(isOn: FeatureTest, inForce: Behaviours): Remedy {
  const helpful = (Object.keys(SWITCHES) as Switch[]).find((name) => isOn({ ...inForce, [name]: true }));
  return {
    setting: helpful && `${SWITCHES[helpful]}=true`,
    profiles: PROFILE_NAMES.filter((name) => isOn(behavioursOf(name))),
  };
}

/** Says which setting or profile would turn the feature on, for the text of an ERROR. */
export function howToAllow(isOn: FeatureTest, inForce: Behaviours): string {
  return `the server needs ${describeRemedy(remedyFor(isOn, inForce))}`;
}
