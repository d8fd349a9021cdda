import { create } from "@bufbuild/protobuf";
import { type QueueMessage, QueueMessagePolicySchema, type SendQueueMessageResult } from "../../../../gen/kubemq_pb.ts";
import { BrokerError } from "../../../broker/errors.ts";
import type { Message, QueuePolicy } from "../../../broker/message.ts";
import { Semaphore } from "../../../broker/primitives/semaphore.ts";
import { EXPIRES_AT, EXPIRES_BY_RULE, EXPIRES_TO, FIRST_ID } from "../../../broker/queues/header-names.ts";
import type { Tag } from "../../../broker/tags.ts";
import { KUBEMQ_MAX_DELIVERIES, MAX_POLICY_SECONDS } from "../../protocol.ts";
import { refusalIn } from "../failures.ts";
import type { KubemqLink } from "../link/link.ts";
import { type BatchPart, SendBatcher } from "../send-batcher.ts";
import { checkedSize, contentOf } from "../wire.ts";

/** The most calls in flight for all retry batchers together, which share a connection with the main batcher. */
const MAX_RETRY_CALLS = 32;

/** Sends queue messages, again if need be: a queue may repeat a message but must not lose one. */
export class QueueSender {
  readonly #link: KubemqLink;
  readonly #onSent: (channel: string) => void;
  readonly #batcher: SendBatcher<QueueMessage>;
  /** A queue gets a batcher of its own when a send to it fails, and keeps it until none of its messages is waiting. */
  readonly #retryBatchers = new Map<string, SendBatcher<QueueMessage>>();
  readonly #retryCalls = new Semaphore(MAX_RETRY_CALLS);

  constructor(link: KubemqLink, onSent: (channel: string) => void) {
    this.#link = link;
    this.#onSent = onSent;
    this.#batcher = new SendBatcher(
      link,
      (parts, timeoutMs) => this.#deliver(parts, timeoutMs, async () => parts),
      (channel) => this.#retryBatcherOf(channel),
    );
  }

  get drained(): Promise<unknown> {
    const retryBatchers = (): Promise<unknown> =>
      Promise.all([...this.#retryBatchers.values()].map((line) => line.drained));
    return Promise.resolve(this.#batcher.drained).then(retryBatchers);
  }

  send(message: Message, policy?: QueuePolicy, history: readonly Tag[] = []): Promise<void> {
    const content = contentOf(message);
    for (const [name, value] of history) content.Tags[name] = value;
    const bytes = checkedSize(content, this.#link.maxMessageBytes);
    const { Channel, Metadata, Body, Tags } = content;
    if (policy?.expiresAt !== undefined) Tags[EXPIRES_AT] = String(policy.expiresAt);
    if (policy?.expiresByRule) Tags[EXPIRES_BY_RULE] = "true";
    if (policy?.expiresTo !== undefined && policy.expiresAt !== undefined) Tags[EXPIRES_TO] = policy.expiresTo;
    const DelaySeconds = this.#delaySeconds(policy?.deliverAt);
    const Policy =
      policy &&
      create(QueueMessagePolicySchema, {
        DelaySeconds,
        MaxReceiveCount: Math.min(policy.maxDeliveries ?? 0, KUBEMQ_MAX_DELIVERIES),
        MaxReceiveQueue: policy.deadLetterChannel,
      });
    // KubeMQ keeps only one of the delayed messages that share an id. Given no id, it makes up a unique one.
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
    return (this.#retryBatchers.get(Channel) ?? this.#batcher).add(message.channel, wire, bytes, DelaySeconds > 0);
  }

  #delaySeconds(deliverAt: number | undefined): number {
    const seconds = deliverAt === undefined ? 0 : Math.ceil((deliverAt - this.#link.clock.now()) / 1000);
    if (seconds <= MAX_POLICY_SECONDS) return Math.max(seconds, 0);
    throw new BrokerError("delay too long", "KubeMQ cannot delay a message for more than 12 hours");
  }

  #retryBatcherOf(channel: string): SendBatcher<QueueMessage> {
    const known = this.#retryBatchers.get(channel);
    if (known) return known;
    const line = new SendBatcher<QueueMessage>(this.#link, async (parts, timeoutMs) => {
      const leave = await this.#retryCalls.enter();
      return this.#deliver(parts, timeoutMs, () => this.#deliverSingly(parts, timeoutMs)).finally(leave);
    });
    line.onIdle = () => this.#retryBatchers.delete(channel);
    this.#retryBatchers.set(channel, line);
    return line;
  }

  /** Returns the parts to send again. KubeMQ refuses a whole batch for one bad message: `ifRefused` then decides. */
  async #deliver(
    parts: BatchPart<QueueMessage>[],
    timeoutMs: number,
    ifRefused: () => Promise<BatchPart<QueueMessage>[]>,
  ): Promise<BatchPart<QueueMessage>[]> {
    let results: SendQueueMessageResult[];
    try {
      results = await this.#call(
        parts.flatMap(({ items }) => items),
        timeoutMs,
      );
    } catch (error) {
      if (parts.length === 1 || !refusalIn(error)) throw error;
      return ifRefused();
    }
    let offset = 0;
    return parts.filter((part) => {
      const first = offset;
      offset += part.items.length;
      return !this.#settle(part, results.slice(first, offset));
    });
  }

  async #deliverSingly(parts: BatchPart<QueueMessage>[], timeoutMs: number): Promise<BatchPart<QueueMessage>[]> {
    for (const [index, part] of parts.entries()) {
      try {
        if (!this.#settle(part, await this.#call(part.items, timeoutMs))) return parts.slice(index);
      } catch (error) {
        const refusal = refusalIn(error);
        if (!refusal) return parts.slice(index);
        part.reject(refusal);
      }
    }
    return [];
  }

  /** Uses unary calls, because cancelling a QueuesUpstream stream can crash KubeMQ. */
  #call(Messages: QueueMessage[], timeoutMs: number): Promise<SendQueueMessageResult[]> {
    return this.#link.control.run(timeoutMs, async (client, options) => {
      // KubeMQ may never answer a batch that it writes very quickly, and a batch of one is the quickest.
      if (Messages.length === 1) return [await client.sendQueueMessage(Messages[0] as QueueMessage, options)];
      return (await client.sendQueueMessagesBatch({ BatchID: crypto.randomUUID(), Messages }, options)).Results;
    });
  }

  /** Confirms or refuses a part. Returns false if some of its messages must be sent again, and leaves only those. */
  #settle(part: BatchPart<QueueMessage>, results: SendQueueMessageResult[]): boolean {
    // If KubeMQ could not begin to write a message of a batch, the result has no error and only lacks `SentAt`.
    const failed = part.items.findIndex((_, index) => results[index]?.IsError !== false || !results[index].SentAt);
    if (failed < 0) {
      part.resolve();
      this.#onSent(part.channel);
      return true;
    }
    const reason = results[failed]?.Error ?? "";
    const refusal = refusalIn(reason);
    if (refusal) part.reject(refusal);
    else this.#link.log.debug("KubeMQ did not take a queue message", { channel: part.channel, reason });
    part.items = part.items.slice(failed);
    return refusal !== undefined;
  }
}
