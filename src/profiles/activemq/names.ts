import { ANY_SEGMENTS } from "../../broker/channel.ts";
import type { Naming } from "../names/destination.ts";
import { PREFIXES } from "../names/prefixes.ts";
import { NO_PREFIX, QUEUE_WILDCARD, TEMPORARY, VIRTUAL_TOPIC, wildcard, withAllDeadLetters } from "../shared/names.ts";
import { form, type NameRow } from "../table.ts";

/** A comma may be part of a name elsewhere, so only a comma before a prefix shows a list. */
const LIST =
  /,\s*(\/(queues?|topic|temp-queue|temp-topic|topic-store|events|store|exchange|amq\/queue)\/|(queue|topic):\/\/)/;

function split(text: string, naming: Naming): string[] {
  const hasPrefix = (part: string): boolean => naming.cut(part, { isSubscribing: false }).lastPrefix !== "";
  const parts = text
    .replace(/\?.*/s, "")
    .split(",")
    .map((part) => part.trim());
  // If the first part has a prefix, a later part that has none is a queue, whatever the default pattern is.
  return hasPrefix(parts[0] as string)
    ? parts.map((part) => (hasPrefix(part) ? part : PREFIXES.queues[0] + part))
    : parts;
}

// biome-ignore format: reads as a table
export const NAMES: readonly NameRow[] = [
  form("list", ["/queue/orders,/topic/orders", "/queue/orders,mail"], "Each of the destinations. A SEND to a list is atomic.", ({ written }) => LIST.test(written),
    { split, elsewhere: { refusal: "invalid destination", instead: "It is a list. Name one destination in each frame." } }),
  form("comma", [], "A comma always separates two destinations.", ({ written }) => written.includes(",") && !LIST.test(written)),
  form("destination options", ["/queue/orders?consumer.prefetchSize=1"], "What follows a `?` is dropped, since Classic's STOMP does not apply it.", ({ name }) => /\?\w+\./.test(name), { treatment: "harmless" }),
  form("JMS prefix", ["queue://orders", "topic://orders"], "`queue://` and `topic://` are a part of a queue's name, as in Classic's STOMP.",
    ({ written }) => /^(queue|topic):\/\//.test(written), { treatment: "harmless" }),
  // Otherwise the SEND would be taken for a late reply to a RabbitMQ client of another gateway, and dropped.
  form("own name under /reply-queue/", [], "Only the server makes such addresses. Begin the name with `/queue/`.",
    ({ lastPrefix, name }) => lastPrefix === "/reply-queue/" && !/[\da-f-]{36}$/.test(name), { treatment: "refused" }),
  ...TEMPORARY,
  NO_PREFIX,
  wildcard(">", ANY_SEGMENTS, ["/topic/orders.>", "/queue/orders.>"], "Any number of segments, or none."),
  form("ActiveMQ.DLQ", [], "A subscription to this queue reads every dead-letter queue.",
    ({ isSubscribing, pattern, name }) => isSubscribing && pattern === "queues" && /^ActiveMQ[./]DLQ$/.test(name),
    { read: (named, naming) => withAllDeadLetters(naming.destinationOf(named)) }),
  // The queue collects as soon as it exists, and a SEND makes it exist.
  { ...VIRTUAL_TOPIC, isIn: (named) => VIRTUAL_TOPIC.isIn({ ...named, isSubscribing: true }) },
  QUEUE_WILDCARD,
  form("advisory topic", [], "No advisories are published. Use the management API or the metrics.",
    ({ isSubscribing, name }) => isSubscribing && name.startsWith("ActiveMQ.Advisory."), { treatment: "refused" }),
  form("scheduler's topic", [], "Scheduled messages cannot be listed or cancelled over STOMP. Use the dashboard or the management API.",
    ({ isSubscribing, name }) => !isSubscribing && /^ActiveMQ\.Scheduler\.Management/i.test(name), { treatment: "refused" }),
];
