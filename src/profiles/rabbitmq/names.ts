import { ANY_SEGMENTS, EMPTY_SEGMENT } from "../../broker/channel.ts";
import { DEFAULT_EXCHANGE, spaceOfExchange, TOPIC_EXCHANGE } from "../../broker/router.ts";
import { type Destination, invalidDestination, type Named, type Naming } from "../names/destination.ts";
import { PREFIXES } from "../names/prefixes.ts";
import { NO_PREFIX, prefix, QUEUE_WILDCARD, TEMPORARY, wildcard } from "../shared/names.ts";
import { form, type NameRow } from "../table.ts";

const refusal = "invalid destination";

/** A SUBSCRIBE binds with no headers to match, so the two headers exchanges give it every message too. */
const IGNORE_THE_KEY = ["amq.fanout", "amq.headers", "amq.match"];
/** The addresses of temporary queues end with a UUID. */
const TEMPORARY_ADDRESS = /^(gateway-)?[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

/** Reads the text alone, so it takes a declared exchange for a topic exchange. `asBound` applies the real type. */
function readExchange(named: Named, naming: Naming): Destination[] {
  const [, exchange = "", key = ""] = /^([^/]*)\/?(.*)$/s.exec(named.name) ?? [];
  if (exchange === "" || exchange === DEFAULT_EXCHANGE)
    throw invalidDestination(named.written, "for the default exchange, use /queue/<name>");
  const isTopic = exchange === TOPIC_EXCHANGE;
  const use = named.isSubscribing && exchange !== "amq.direct" ? "filter" : "literal";
  const isKeyless = key === "" || (named.isSubscribing && IGNORE_THE_KEY.includes(exchange));
  const name = isKeyless ? EMPTY_SEGMENT : naming.channelOf(key, use, named.written);
  const prefix = isTopic ? PREFIXES.events[0] : `${named.prefix}${exchange}/`;
  const destination = naming.destinationOf(named, spaceOfExchange(exchange.replaceAll("%2F", "/")) + name);
  return [{ ...destination, text: isTopic ? prefix + key : destination.text, prefix, exchange }];
}

/** RabbitMQ gives every `reply-to` that has no prefix this one, so it can name any queue. */
function replyQueue(row: NameRow): NameRow {
  return {
    ...row,
    about: `${row.about} Any other name is an ordinary queue.`,
    examples: ["/reply-queue/mail"],
    read: (named, naming) =>
      TEMPORARY_ADDRESS.test(named.name)
        ? row.read?.(named, naming)
        : [naming.destinationOf({ ...named, prefix: PREFIXES.queues[0] })],
  };
}

// biome-ignore format: reads as a table
export const EXCHANGES: readonly NameRow[] = [
  prefix("/exchange/", { pattern: "events" }, ["/exchange/amq.topic/orders", "/exchange/amq.direct/orders", "/exchange/amq.topic/orders.*", "/exchange/amq.direct/orders.*", "/exchange/amq.fanout/orders", "/exchange/amq.headers/orders.*", "/exchange/amq.match/orders.*"],
    "`/exchange/e/k` is the [exchange](routing.md) `e` with the routing key `k`. `amq.topic` is `/topic/`. One that is not declared is refused.",
    { read: readExchange, elsewhere: { refusal, instead: "In its place, use /topic/<name> to reach every subscriber, or /queue/<name> to reach one." } }),
  prefix("/amq/queue/", { pattern: "queues", isAlias: true }, ["/amq/queue/orders", "/amq/queue/mail"], "The same as `/queue/`, but it declares nothing. With a definitions file, a SUBSCRIBE to a queue that nobody has declared is refused.",
    { elsewhere: { refusal, instead: "In its place, use /queue/<name>." } }),
];

// biome-ignore format: reads as a table
export const NAMES: readonly NameRow[] = [
  ...EXCHANGES,
  ...TEMPORARY.map((row) => row.name === "/reply-queue/" ? replyQueue(row) : row),
  form("%2F", ["/queue/orders%2Fa", "/topic/orders%2Fa"], "It stays in the name, and is not the same as `/`.", ({ name }) => name.includes("%2F"), { treatment: "harmless", isOrdinary: true }),
  NO_PREFIX,
  wildcard("#", ANY_SEGMENTS, ["/topic/orders.#"], "Any number of segments, or none."),
  { ...QUEUE_WILDCARD, treatment: "harmless", about: "It is part of the queue's name.", read: undefined },
  form("wildcard in a SEND", [], "It is an ordinary character.", ({ use }) => use === "misplaced", { treatment: "harmless", isOrdinary: true,
    read(named) { named.use = named.name.includes("*") ? "literal" : named.use; return undefined; } }),
];
