// What the shovel says to each kind of broker, which it knows by the `server` header of CONNECTED.

import { DELIVERIES, SENT_TO } from "../../broker/queues/header-names.ts";
import type { Header } from "../../codec/encoder.ts";
import type { Frame } from "../../codec/frame.ts";

/** How many messages of one queue the source may send before the first is acknowledged. */
export const PREFETCH = 1000;

const QUEUE_PREFIX = /^\/(amq\/queue|queues?)\//;
/** These describe one delivery, and are no part of the message. */
const OF_THE_DELIVERY = new Set(
  `destination message-id subscription ack redelivered receipt transaction destination-type x-delivery-count ${DELIVERIES}`.split(
    " ",
  ),
);

/** A topic keeps nothing that could be moved, and a wildcard's messages belong to several queues. */
export function checkQueue(written: string): string {
  const name = written.replace(QUEUE_PREFIX, "");
  if (name === "" || /^\/|^topic:/.test(name) || /(^|[./])[*>#]($|[./])/.test(name))
    throw new Error(`${written} is not one queue; write it as /queue/<name>`);
  return written;
}

export class BrokerDialect {
  readonly #isOurs: boolean;
  readonly #isRabbit: boolean;
  readonly #isArtemis: boolean;

  /** Our own server names the broker that it stands in for as well. */
  constructor(server: string) {
    this.#isOurs = server.startsWith("stompgate/");
    this.#isRabbit = server.includes("RabbitMQ");
    this.#isArtemis = server.includes("Artemis");
  }

  subscribeHeaders(queue: string): Header[] {
    // `/queue/` would declare the queue, which RabbitMQ refuses unless the arguments are the queue's own.
    const headers: Header[] = [
      ["destination", this.#destinationOf(queue, true)],
      ["ack", "client-individual"],
    ];
    if (this.#isArtemis) headers.push(["subscription-type", "ANYCAST"]);
    if (this.#isOurs) return [...headers, ["stompgate-prefetch", String(PREFETCH)], ["ack-timeout", "0"]];
    if (this.#isArtemis) return [...headers, ["consumer-window-size", String(2 ** 20)]];
    return [...headers, [this.#isRabbit ? "prefetch-count" : "activemq.prefetchSize", String(PREFETCH)]];
  }

  /** RabbitMQ drops a message for an `/amq/queue/` that is not there, so that is used only once the queue `exists`. */
  sendHeaders(queue: string, exists: boolean, { headers: given }: Frame): Header[] {
    const headers: Header[] = [["destination", this.#destinationOf(queue, exists)]];
    const sentTo = given.get("destination") ?? "";
    if (this.#isArtemis) headers.push(["destination-type", "ANYCAST"]);
    if (this.#isOurs && this.#isRabbit && /^\/(exchange|topic)\//.test(sentTo)) headers.push([SENT_TO, sentTo]);
    // Otherwise the other brokers would confirm a message that they keep only in memory.
    if (!this.#isOurs) headers.push(["persistent", "true"]);
    for (const header of given) if (!OF_THE_DELIVERY.has(header[0])) headers.push(header);
    return headers;
  }

  #destinationOf(queue: string, exists: boolean): string {
    // To Artemis, `orders` and `/queue/orders` are different queues.
    if (this.#isArtemis) return queue;
    return (exists && this.#isRabbit ? "/amq/queue/" : "/queue/") + queue.replace(QUEUE_PREFIX, "");
  }
}
