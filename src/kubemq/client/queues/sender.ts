import { create } from "@bufbuild/protobuf";
import { type QueueMessage, QueueMessagePolicySchema, type SendQueueMessageResult } from "../../../../gen/kubemq_pb.ts";
import type { Clock } from "../../../broker/clock.ts";
import { BrokerError } from "../../../broker/errors.ts";
import type { Message, QueuePolicy } from "../../../broker/message.ts";
import { EXPIRES_AT } from "../../../broker/queue-tags.ts";
import type { Tag } from "../../../broker/tags.ts";
import { GATEWAY_CAPABILITIES } from "../capabilities.ts";
import { refusalIn } from "../failures.ts";
import type { Link } from "../link.ts";
import { Outbox, type Parcel } from "../outbox.ts";
import { checkedSize, contentOf, KUBEMQ_MAX_DELIVERIES } from "../wire.ts";

const MAX_DELAY_SECONDS = GATEWAY_CAPABILITIES.maxDelayMs / 1000;

/** Sends queue messages, again if need be: a queue may repeat a message but must not lose one. */
export class QueueSender {
  readonly #link: Link;
  readonly #clock: Clock;
  readonly #maxMessageBytes: number;
  readonly #onSent: (channel: string) => void;
  readonly #outbox: Outbox<QueueMessage>;

  constructor(link: Link, clock: Clock, maxMessageBytes: number, onSent: (channel: string) => void) {
    this.#link = link;
    this.#clock = clock;
    this.#maxMessageBytes = maxMessageBytes;
    this.#onSent = onSent;
    this.#outbox = new Outbox(link, maxMessageBytes, (parcels, timeoutMs) => this.#deliver(parcels, timeoutMs));
  }

  get drained(): Promise<void> | undefined {
    return this.#outbox.drained;
  }

  send(message: Message, policy?: QueuePolicy, history: readonly Tag[] = []): Promise<void> {
    const content = contentOf(message);
    for (const [name, value] of history) content.Tags[name] = value;
    const bytes = checkedSize(content, this.#maxMessageBytes);
    const { Channel, Metadata, Body, Tags } = content;
    if (policy?.expiresAt !== undefined) Tags[EXPIRES_AT] = String(policy.expiresAt);
    const DelaySeconds = this.#delaySeconds(policy?.deliverAt);
    const Policy =
      policy &&
      create(QueueMessagePolicySchema, {
        DelaySeconds,
        MaxReceiveCount: Math.min(policy.maxDeliveries ?? 0, KUBEMQ_MAX_DELIVERIES),
        MaxReceiveQueue: policy.deadLetterChannel,
      });
    // KubeMQ keeps only one of the delayed messages that share an id, and makes up a new one for none.
    const MessageID = DelaySeconds > 0 ? "" : (message.id ?? "");
    const ClientID = this.#link.clientId;
    const wire: QueueMessage = {
      $typeName: "kubemq.QueueMessage",
      MessageID,
      ClientID,
      Channel,
      Metadata,
      Body,
      Tags,
      Policy,
    };
    return this.#outbox.add(message.channel, wire, bytes, DelaySeconds > 0);
  }

  #delaySeconds(deliverAt: number | undefined): number {
    const seconds = deliverAt === undefined ? 0 : Math.ceil((deliverAt - this.#clock.now()) / 1000);
    if (seconds <= MAX_DELAY_SECONDS) return Math.max(seconds, 0);
    throw new BrokerError("delay too long", "KubeMQ cannot delay a message for more than 12 hours");
  }

  async #deliver(parcels: Parcel<QueueMessage>[], timeoutMs: number): Promise<Parcel<QueueMessage>[]> {
    let results: SendQueueMessageResult[];
    try {
      results = await this.#call(
        parcels.flatMap(({ items }) => items),
        timeoutMs,
      );
    } catch (error) {
      if (parcels.length === 1 || !refusalIn(error)) throw error;
      return this.#deliverSingly(parcels, timeoutMs);
    }
    let offset = 0;
    return parcels.filter((parcel) => {
      const first = offset;
      offset += parcel.items.length;
      return !this.#settle(parcel, results.slice(first, offset));
    });
  }

  /** KubeMQ refuses a whole batch for one forbidden channel, and the others must not suffer for it. */
  async #deliverSingly(parcels: Parcel<QueueMessage>[], timeoutMs: number): Promise<Parcel<QueueMessage>[]> {
    for (const [index, parcel] of parcels.entries()) {
      try {
        if (!this.#settle(parcel, await this.#call(parcel.items, timeoutMs))) return parcels.slice(index);
      } catch (error) {
        const refusal = refusalIn(error);
        if (!refusal) return parcels.slice(index);
        parcel.reject(refusal);
      }
    }
    return [];
  }

  /** Unary calls, because cancelling an upstream stream can crash KubeMQ. */
  #call(Messages: QueueMessage[], timeoutMs: number): Promise<SendQueueMessageResult[]> {
    return this.#link.control.run(timeoutMs, async (client, options) => {
      // KubeMQ may never answer a batch that it writes very quickly, and a batch of one is the quickest.
      if (Messages.length === 1) return [await client.sendQueueMessage(Messages[0] as QueueMessage, options)];
      return (await client.sendQueueMessagesBatch({ BatchID: crypto.randomUUID(), Messages }, options)).Results;
    });
  }

  /** False if some of the parcel is to be sent again. */
  #settle(parcel: Parcel<QueueMessage>, results: SendQueueMessageResult[]): boolean {
    // A message of a batch that KubeMQ could not even begin to write has no error; it only lacks its time.
    const failed = parcel.items.findIndex((_, index) => results[index]?.IsError !== false || !results[index].SentAt);
    if (failed < 0) {
      parcel.resolve();
      this.#onSent(parcel.channel);
      return true;
    }
    const reason = results[failed]?.Error ?? "";
    const refusal = refusalIn(reason);
    if (refusal) parcel.reject(refusal);
    else this.#link.log.debug("KubeMQ did not take a queue message", { channel: parcel.channel, reason });
    parcel.items = parcel.items.slice(failed);
    return refusal !== undefined;
  }
}
