// Each batch of events is a stream of its own. KubeMQ says nothing about a plain event that it accepts, but it handles
// a stream in order and ends it after the last event, so the end of the stream confirms them all.
import { Code } from "@connectrpc/connect";
import type { Event, Result } from "../../../gen/kubemq_pb.ts";
import { BrokerError } from "../../broker/errors.ts";
import type { Message } from "../../broker/message.ts";
import { hasCode, refusalIn, unavailable } from "./failures.ts";
import type { KubemqLink } from "./link/link.ts";
import { type BatchPart, SendBatcher } from "./send-batcher.ts";
import type { PendingSubscriptions } from "./subscriptions/resuming-stream.ts";
import { checkedSize, contentOf } from "./wire.ts";

/** KubeMQ names a folder after each store channel. With a longer name, it confirms events and then loses them. */
const MAX_STORE_CHANNEL_BYTES = 240;

/** KubeMQ confirms a plain event that is larger than this, but no subscriber gets the event. */
const MAX_PLAIN_EVENT_BYTES = 64 * 1024 * 1024;

/** Sends either plain events or store events. Neither is ever sent twice. */
export class EventSender {
  readonly #link: KubemqLink;
  readonly #pending: PendingSubscriptions;
  readonly #store: boolean;
  readonly #batcher: SendBatcher<Event>;
  readonly #idPrefix = `${crypto.randomUUID().slice(-12)}-`;
  #lastId = 0;

  constructor(link: KubemqLink, pending: PendingSubscriptions, pattern: "events" | "store") {
    this.#link = link;
    this.#pending = pending;
    this.#store = pattern === "store";
    this.#batcher = new SendBatcher(link, (parts, timeoutMs) => this.#deliver(parts, timeoutMs));
  }

  get drained(): Promise<void> | undefined {
    return this.#batcher.drained;
  }

  send(message: Message): Promise<void> {
    const content = contentOf(message);
    const limit = this.#link.maxMessageBytes;
    const bytes = checkedSize(content, this.#store ? limit : Math.min(limit, MAX_PLAIN_EVENT_BYTES));
    if (this.#store && Buffer.byteLength(message.channel) > MAX_STORE_CHANNEL_BYTES) {
      throw new BrokerError("too large", `KubeMQ cannot store a channel name over ${MAX_STORE_CHANNEL_BYTES} bytes`);
    }
    const EventID = message.id ?? this.#idPrefix + (++this.#lastId).toString(36);
    const { Channel, Metadata, Body, Tags } = content;
    const ClientID = this.#link.clientId;
    // The message is written out as a literal, because protobuf's `create` would cost as much as the encoding.
    const event: Event = {
      $typeName: "kubemq.Event",
      EventID,
      ClientID,
      Channel,
      Metadata,
      Body,
      Tags,
      Store: this.#store,
    };
    return this.#batcher.add(message.channel, event, bytes);
  }

  async #deliver(parts: BatchPart<Event>[], timeoutMs: number): Promise<BatchPart<Event>[]> {
    // A client that subscribes and sends at once expects its own event, so subscriptions being opened go first.
    if (this.#link.isUp) await this.#pending.settled(parts.map(({ channel }) => channel));
    if (!this.#link.isUp) return parts;

    let written = false;
    async function* events(): AsyncIterable<Event> {
      written = true;
      for (const { items } of parts) for (const event of items) yield event;
    }
    const results = new Map<string, Result>();
    let failure: BrokerError | undefined;
    try {
      await this.#link.control.run(timeoutMs, async (client, options) => {
        for await (const result of client.sendEventsStream(events(), options)) results.set(result.EventID, result);
      });
    } catch (error) {
      if (!written || hasCode(error, Code.Unauthenticated)) throw error;
      failure = refusalIn(error) ?? unavailable(error);
      void this.#link.backOff(0);
    }
    for (const part of parts) {
      const problem = this.#problemOf(part, results, failure);
      if (!problem) part.resolve();
      else if (problem.failure === "unavailable") this.#batcher.giveUp([part], problem);
      else part.reject(problem);
    }
    return [];
  }

  #problemOf(part: BatchPart<Event>, results: Map<string, Result>, failure?: BrokerError): BrokerError | undefined {
    if (!this.#store && results.size === 0) return failure;
    for (const { EventID } of part.items) {
      const result = results.get(EventID);
      if (result && !result.Sent) return refusalIn(result.Error) ?? unavailable(result.Error);
      if (!result && (failure || this.#store)) return failure ?? unavailable("KubeMQ did not answer an event");
    }
    return undefined;
  }
}
