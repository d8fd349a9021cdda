import type { Lease, PacedSubscription, QueueReceiver } from "../../../broker/broker.ts";
import type { Cancel } from "../../../broker/clock.ts";
import { type Deferred, defer } from "../../../broker/confirmation.ts";
import type { BrokerError } from "../../../broker/errors.ts";
import type { ConsumerIdentity } from "../../../broker/management/channel-manager.ts";
import type { QueuedMessage } from "../../../broker/message.ts";
import { USUAL_PATIENCE_MS } from "../../../broker/queues/ack-monitor.ts";
import { OPEN_CHANNEL_BYTES } from "../../../broker/sharing/costs.ts";
import type { MethodContext } from "../calls/methods.ts";
import { encodedSizeOf } from "../convert.ts";
import type { DeliveryEnding, SubscriptionRow } from "../traffic.ts";

/** Most SDKs refuse a reply over 4 MiB. A reply is larger than this only if its one message is. */
export const MAX_REPLY_BYTES = 4 * 1024 * 1024 - 64 * 1024;

export interface LeasedMessage {
  readonly message: QueuedMessage;
  readonly lease: Lease;
}

interface ReceiveBatch {
  readonly taken: LeasedMessage[];
  readonly maxItems: number;
  /** True if the batch's messages are acknowledged as soon as they are sent. */
  readonly autoAck: boolean;
  readonly done: Deferred<LeasedMessage[]>;
  readonly cancelWait: Cancel;
  bytes: number;
  /** The wait is over, so the batch ends even if it is empty. */
  closing: boolean;
}

/** Takes batches from one queue, one batch at a time. It closes when its call stops. */
export class QueueReader implements QueueReceiver {
  readonly channel: string;
  readonly holder: ConsumerIdentity;
  readonly #context: MethodContext;
  readonly #subscription: PacedSubscription;
  readonly #forget: Cancel;
  readonly #giveBack: Cancel;
  /** The operator's view of this reader. It is listed until the reader is closed and its messages are settled. */
  readonly #row: SubscriptionRow;
  #batch: ReceiveBatch | undefined;
  #closed = false;

  constructor(channel: string, context: MethodContext) {
    this.channel = channel;
    this.holder = { connectionId: context.call.peer.id, clientId: context.caller.givenId };
    this.#context = context;
    this.#subscription = context.broker.subscribeToQueue(channel, this);
    this.#row = context.caller.list("queues", channel);
    this.#giveBack = context.call.holdUntilStop(OPEN_CHANNEL_BYTES);
    this.#forget = context.call.onStop(() => this.close());
  }

  get settlesInOrder(): boolean {
    return this.#batch?.autoAck === true;
  }

  credit(): number {
    const batch = this.#batch;
    if (!batch) return 0;
    const prefetch = batch.autoAck ? undefined : this.#context.broker.queueRules.of(this.channel).prefetch;
    const room = (prefetch ?? Number.POSITIVE_INFINITY) - this.#row.unsettled;
    return Math.min(batch.maxItems, room) - batch.taken.length;
  }

  deliver(message: QueuedMessage, lease: Lease): void {
    const batch = this.#batch as ReceiveBatch;
    const bytes = encodedSizeOf(message);
    if (batch.taken.length > 0 && batch.bytes + bytes > MAX_REPLY_BYTES) {
      this.#finish();
      queueMicrotask(() => lease.release());
      return;
    }
    batch.taken.push({ message, lease });
    batch.bytes += bytes;
    this.#context.call.peer.charge(bytes);
    // Also finish if another message of this size would not fit, since it would only have to be put back.
    if (this.credit() <= 0 || batch.bytes + bytes > MAX_REPLY_BYTES) this.#finish();
  }

  caughtUp(): void {
    if (this.#batch?.closing || this.#batch?.taken.length) this.#finish();
  }

  fail(error: BrokerError): void {
    this.#context.call.fail(error);
  }

  /** Counts messages that the client now holds. They count toward the queue's prefetch until they are settled. */
  noteHeld(count: number, timeoutMs: number | undefined): void {
    const { traffic } = this.#context.call.peer;
    this.#row.unsettled += count;
    traffic.rows.add(this.#row);
    traffic.countHeld(count, timeoutMs || USUAL_PATIENCE_MS);
  }

  noteEnded(count: number, ending: DeliveryEnding): void {
    if (count === 0) return;
    this.#row.unsettled -= count;
    this.#context.call.peer.traffic.countEnded(count, ending);
    this.#unlistIfDone();
    this.#subscription.resume();
  }

  /** Waits up to `waitMs` for a first message, then adds those already queued. The caller must end the leases. */
  async take(maxItems: number, waitMs: number, autoAck = false): Promise<LeasedMessage[]> {
    this.#row.ack = autoAck ? "auto" : "client-individual";
    const cancelWait = this.#context.clock.after(waitMs, () => this.hurry());
    this.#batch = { taken: [], maxItems, autoAck, done: defer(), cancelWait, bytes: 0, closing: false };
    this.#subscription.resume();
    const taken = await this.#batch.done.promise;
    try {
      // A reload of the policy during the wait may have withdrawn the permission to read.
      this.#context.caller.require("read", "queues", this.channel);
      return taken;
    } catch (error) {
      this.close();
      for (const { lease } of taken) lease.release();
      throw error;
    }
  }

  /** Stops waiting for new messages. */
  hurry(): void {
    if (!this.#batch) return;
    this.#batch.closing = true;
    // `resume` makes the queue call `caughtUp`, once any messages on their way from the disk have joined the batch.
    this.#subscription.resume();
  }

  close(): void {
    this.#closed = true;
    this.#forget();
    this.#giveBack();
    this.#unlistIfDone();
    this.#subscription.close();
    for (const { lease } of this.#batch?.taken.splice(0) ?? []) lease.release();
    this.#finish();
  }

  #unlistIfDone(): void {
    if (this.#closed && this.#row.unsettled === 0) this.#context.call.peer.traffic.rows.delete(this.#row);
  }

  #finish(): void {
    const batch = this.#batch;
    if (!batch) return;
    this.#batch = undefined;
    batch.cancelWait();
    this.#context.call.peer.charge(-batch.bytes);
    batch.done.resolve(batch.taken);
  }
}
