// The forms of destination that several profiles have.

import { segmentOf, TEMPORARY_PREFIX } from "../../broker/channel.ts";
import { deadLetterChannelOf } from "../../broker/queues/dead-letters.ts";
import type { Destination, Named, Prefix, RoutingType } from "../names/destination.ts";
import { PREFIXES } from "../names/prefixes.ts";
import type { SendDraft } from "../reading/send.ts";
import type { HeaderValue } from "../reading/value.ts";
import { acts, form, type HeaderRow, type NameRow } from "../table.ts";

export const VIRTUAL_TOPIC_QUEUE = /^Consumer[./][^./]+[./](?=VirtualTopic[./].)/;
const TEMPORARY_NAME = /^\/temp-(queue|topic)\//;

/** Reads Artemis's names for a queue and a topic. */
export function routingTypeIn({ text }: HeaderValue): RoutingType | undefined {
  return /^ANYCAST$/i.test(text) ? "queues" : /^MULTICAST$/i.test(text) ? "events" : undefined;
}

export function hasSegment({ name }: Named, ...segments: string[]): boolean {
  return name.split(/[./]/).some((each) => segments.includes(each));
}

/** For a broker's one dead-letter queue, which stands for all of ours and can also be sent to. */
export function withAllDeadLetters(queue: Destination): Destination[] {
  return [queue, { ...queue, channel: deadLetterChannelOf(">"), isAlias: true }];
}

/** `inFilter` is what the segment becomes in a channel's filter. */
export function wildcard(name: string, inFilter: string, examples: readonly string[], about: string): NameRow {
  return form(name, examples, about, (named) => named.isSubscribing && hasSegment(named, name), { wildcard: inFilter });
}

export function prefix(
  name: string,
  meaning: Prefix,
  examples: readonly string[],
  about: string,
  more?: Partial<NameRow>,
): NameRow {
  // A profile that lacks the prefix leaves it at the start of the name, or takes its first slash for a prefix.
  const isIn = ({ lastPrefix, written, name: rest }: Named): boolean =>
    lastPrefix === name || (lastPrefix ? rest : written).startsWith(name);
  return form(name, examples, about, isIn, { prefix: meaning, ...more });
}

function local(name: string, pattern: "queues" | "events"): NameRow {
  const instead =
    "Subscribe to /reply/<name> for the answers to commands and queries, or use a queue with a unique name.";
  return prefix(
    name,
    { pattern },
    [`${name}mail`],
    "The connection's own [temporary destination](#temporary-queues).",
    {
      setting: "temporaryQueues",
      elsewhere: { refusal: "invalid destination", instead },
      read: (named, naming) => [{ ...naming.destinationOf(named, named.name), isLocal: true }],
    },
  );
}

function remote(name: string, pattern: "queues" | "events"): NameRow {
  return prefix(name, { pattern }, [], "Another connection's temporary destination, as a `reply-to` names it.", {
    setting: "temporaryQueues",
    read: (named, naming) => [naming.destinationOf(named, TEMPORARY_PREFIX + segmentOf(named.name))],
  });
}

/** Gateways with different profiles can share a KubeMQ, so each knows all the addresses. */
export const TEMPORARY: readonly NameRow[] = [
  local("/temp-queue/", "queues"),
  local("/temp-topic/", "events"),
  remote("/remote-temp-queue/", "queues"),
  remote("/remote-temp-topic/", "events"),
  remote("/reply-queue/", "queues"),
];

export const TEMPORARY_REPLY_TO: HeaderRow<SendDraft> = acts(
  "reply-to",
  ["/temp-queue/mail", "/temp-topic/mail", "/queue/mail"],
  "A temporary destination's name is replaced with the address that others reach it by.",
  ({ text }, send) => {
    const [destination] = TEMPORARY_NAME.test(text) ? send.profile.naming.read(text, { isSubscribing: false }) : [];
    if (!destination?.isLocal) return;
    const addressPrefix = destination.pattern === "queues" ? "/remote-temp-queue/" : "/remote-temp-topic/";
    send.replyTo = { destination, addressPrefix };
  },
  { setting: "temporaryQueues", asks: TEMPORARY_NAME },
);

export const NO_PREFIX = form(
  "no prefix",
  ["orders"],
  "A name with no prefix is a queue, and its MESSAGE frames have `/queue/`.",
  ({ lastPrefix, routingType }) => lastPrefix === "" && !routingType,
  {
    isHabit: true,
    read(named) {
      if (named.pattern !== "none") named.prefix = PREFIXES[named.pattern][0] + named.prefix;
      return undefined;
    },
  },
);

export const QUEUE_WILDCARD = form(
  "wildcard on a queue",
  ["/queue/orders.*"],
  "Reads every matching queue. Dead-letter queues match only a name that begins `dlq.`.",
  (named) =>
    named.isSubscribing && named.pattern === "queues" && hasSegment(named, "*", ">") && !VIRTUAL_TOPIC.isIn(named),
  {
    elsewhere: {
      refusal: "invalid destination",
      instead: 'The wildcards "*" and ">" work only when subscribing to events. Subscribe to each queue.',
    },
    read(named) {
      named.use = "filter";
      return undefined;
    },
  },
);

export const VIRTUAL_TOPIC = form(
  "virtual topic",
  ["/queue/Consumer.A.VirtualTopic.orders", "/queue/Consumer.B.VirtualTopic.orders", "/topic/VirtualTopic.orders"],
  "The queue `Consumer.<A>.VirtualTopic.<T>` [collects](#durable-subscriptions) the topic `VirtualTopic.<T>`.",
  ({ isSubscribing, pattern, name }) => isSubscribing && pattern === "queues" && VIRTUAL_TOPIC_QUEUE.test(name),
  {
    setting: "durableSubscriptions",
    read(named, naming) {
      const { name, written } = named;
      const consumer = VIRTUAL_TOPIC_QUEUE.exec(name)?.[0] as string;
      if (/[*>#]/.test(consumer)) return undefined;
      const queue = naming.destinationOf(named, naming.channelOf(name, "literal", written));
      return [{ ...queue, topic: naming.channelOf(name.slice(consumer.length), "filter", written) }];
    },
  },
);
