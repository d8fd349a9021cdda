import { ANY_SEGMENTS, segmentOf } from "../../broker/channel.ts";
import { type Destination, invalidDestination, type Named, type Naming } from "../names/destination.ts";
import { PREFIXES } from "../names/prefixes.ts";
import { EXCHANGE_PREFIX } from "../names/spelling.ts";
import { NO_PREFIX, prefix, QUEUE_WILDCARD, TEMPORARY, wildcard } from "../shared/names.ts";
import { form, type NameRow } from "../table.ts";

const refusal = "invalid destination";

/** A SUBSCRIBE binds with no headers to match, so the two headers exchanges give it every message too. */
const IGNORE_THE_KEY = ["amq.fanout", "amq.headers", "amq.match"];
/** The addresses of temporary queues end with a UUID. */
const TEMPORARY_ADDRESS = /^(gateway-)?[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

/** Every other exchange routes as a topic exchange does, except `amq.direct`, which has no wildcards. */
function readExchange(named: Named, naming: Naming): Destination[] {
  const [, exchange = "", key = ""] = /^([^/]*)\/?(.*)$/s.exec(named.name) ?? [];
  if (exchange === "")
    throw invalidDestination(named.written, "the exchange has no name; for the default exchange, use /queue/<name>");
  const isTopic = exchange === "amq.topic";
  const space = isTopic ? "" : `${EXCHANGE_PREFIX}${segmentOf(exchange)}.`;
  const use = named.isSubscribing && exchange !== "amq.direct" ? "filter" : "literal";
  const name =
    key === "" || IGNORE_THE_KEY.includes(exchange) ? segmentOf("") : naming.channelOf(key, use, named.written);
  const prefix = isTopic ? PREFIXES.events[0] : `${named.prefix}${exchange}/`;
  const destination = naming.destinationOf(named, space + name);
  return [{ ...destination, text: isTopic ? prefix + key : destination.text, prefix, space, exchange }];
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
    "`/exchange/e/k` is the topic `k` in that exchange's own space of names. `amq.topic` is `/topic/`, and `amq.fanout`, `amq.headers` and `amq.match` ignore the key.",
    { read: readExchange, elsewhere: { refusal, instead: "In its place, use /topic/<name> to reach every subscriber, or /queue/<name> to reach one." } }),
  prefix("/amq/queue/", { pattern: "queues", isAlias: true }, ["/amq/queue/orders", "/amq/queue/mail"], "The same as `/queue/`, but queue arguments beside it do nothing.",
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
