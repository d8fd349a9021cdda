import { create } from "@bufbuild/protobuf";
import { type QueueMessage, QueueMessagePolicySchema, type SendQueueMessageResult } from "../../../../gen/kubemq_pb.ts";
import { BrokerError } from "../../../broker/errors.ts";
import type { Message, QueuePolicy } from "../../../broker/message.ts";
import { Turnstile } from "../../../broker/primitives/semaphore.ts";
import { EXPIRES_AT, FIRST_ID } from "../../../broker/queue-tags.ts";
import type { Tag } from "../../../broker/tags.ts";
import { KUBEMQ_MAX_DELIVERIES, MAX_POLICY_SECONDS } from "../../protocol.ts";
import { refusalIn } from "../failures.ts";
import type { Link } from "../link.ts";
import { Outbox, type Parcel } from "../outbox.ts";
import { checkedSize, contentOf } from "../wire.ts";

/** Of all the side lines together, which share a connection with the main one. */
const MAX_SIDE_CALLS = 32;

/** Sends queue messages, again if need be: a queue may repeat a message but must not lose one. */
export class QueueSender {
  readonly #link: Link;
  readonly #maxMessageBytes: number;
  readonly #onSent: (channel: string) => void;
  readonly #outbox: Outbox<QueueMessage>;
  /** For the queues whose messages KubeMQ did not take at the first try, until they have none waiting. */
  readonly #sideLines = new Map<string, Outbox<QueueMessage>>();
  readonly #sideCalls = new Turnstile(MAX_SIDE_CALLS);

  constructor(link: Link, maxMessageBytes: number, onSent: (channel: string) => void) {
    this.#link = link;
    this.#maxMessageBytes = maxMessageBytes;
    this.#onSent = onSent;
    this.#outbox = new Outbox(
      link,
      maxMessageBytes,
      (parcels, timeoutMs) => this.#deliver(parcels, timeoutMs, async () => parcels),
      (channel) => this.#sideLineOf(channel),
    );
  }

  get drained(): Promise<unknown> {
    const sideLines = (): Promise<unknown> => Promise.all([...this.#sideLines.values()].map((line) => line.drained));
    return Promise.resolve(this.#outbox.drained).then(sideLines);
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
    if (MessageID === "" && message.id && history.length > 0) Tags[FIRST_ID] = message.id;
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
    return (this.#sideLines.get(Channel) ?? this.#outbox).add(message.channel, wire, bytes, DelaySeconds > 0);
  }

  #delaySeconds(deliverAt: number | undefined): number {
    const seconds = deliverAt === undefined ? 0 : Math.ceil((deliverAt - this.#link.clock.now()) / 1000);
    if (seconds <= MAX_POLICY_SECONDS) return Math.max(seconds, 0);
    throw new BrokerError("delay too long", "KubeMQ cannot delay a message for more than 12 hours");
  }

  #sideLineOf(channel: string): Outbox<QueueMessage> {
    const known = this.#sideLines.get(channel);
    if (known) return known;
    const line = new Outbox<QueueMessage>(this.#link, this.#maxMessageBytes, async (parcels, timeoutMs) => {
      const leave = await this.#sideCalls.enter();
      return this.#deliver(parcels, timeoutMs, () => this.#deliverSingly(parcels, timeoutMs)).finally(leave);
    });
    line.onIdle = () => this.#sideLines.delete(channel);
    this.#sideLines.set(channel, line);
    return line;
  }

  /** KubeMQ refuses a whole batch for one bad message, and `ifRefused` keeps the others from suffering for it. */
  async #deliver(
    parcels: Parcel<QueueMessage>[],
    timeoutMs: number,
    ifRefused: () => Promise<Parcel<QueueMessage>[]>,
  ): Promise<Parcel<QueueMessage>[]> {
    let results: SendQueueMessageResult[];
    try {
      results = await this.#call(
        parcels.flatMap(({ items }) => items),
        timeoutMs,
      );
    } catch (error) {
      if (parcels.length === 1 || !refusalIn(error)) throw error;
      return ifRefused();
    }
    let offset = 0;
    return parcels.filter((parcel) => {
      const first = offset;
      offset += parcel.items.length;
      return !this.#settle(parcel, results.slice(first, offset));
    });
  }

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
