// KubeMQ can only acknowledge a message, put it back with its count raised, or move it unchanged. For anything else,
// such as a delay or a reason, we send a copy with tags that say so, and acknowledge the original once that is safe.

import type { Lease } from "../../../broker/broker.ts";
import { inHostOf } from "../../../broker/channel.ts";
import type { Confirmation } from "../../../broker/confirmation.ts";
import { detached, sizeOf } from "../../../broker/message.ts";
import { pause } from "../../../broker/primitives/timers.ts";
import { deadLetterChannelOf } from "../../../broker/queues/dead-letters.ts";
import {
  asDeadEvent,
  type DeadLetter,
  type DeliveryFailure,
  deliveryLimit,
  dispositionAfter,
  FAILED,
  type Requeue,
} from "../../../broker/queues/disposition.ts";
import { expiryOf } from "../../../broker/queues/settings.ts";
import { NO_TAGS } from "../../../broker/tags.ts";
import { KUBEMQ_MAX_DELIVERIES } from "../../protocol.ts";
import { textOf } from "../failures.ts";
import { type FetchedMessage, historyTagsOf } from "../wire.ts";
import type { GatewayQueue } from "./queue.ts";
import type { KubemqTransaction, KubemqVerdict } from "./transaction.ts";

/** KubeMQ counts every NAck. A return that should not count still uses one, if this many more failures are allowed. */
const FAILURES_TO_SPARE = KUBEMQ_MAX_DELIVERIES / 2;
/** Messages up to this size may fill twice the limit for kept messages, so that large ones cannot crowd them out. */
const SMALL_BYTES = 64 * 1024;

export class KubemqLease implements Lease {
  readonly transaction: KubemqTransaction;
  /** Kept so that it can be copied. If there was no memory for that, its body and tags are left out. */
  readonly message: FetchedMessage;
  readonly #queue: GatewayQueue;
  readonly #keptBytes: number;
  #ended = false;

  constructor(queue: GatewayQueue, transaction: KubemqTransaction, message: FetchedMessage) {
    const { kept } = queue.context;
    const bytes = sizeOf(message);
    const keeps = kept.bytes + bytes <= (bytes <= SMALL_BYTES ? 2 : 1) * kept.limit;
    this.#queue = queue;
    this.transaction = transaction;
    this.message = keeps ? detached(message) : { ...message, metadata: "", tags: NO_TAGS, body: new Uint8Array() };
    this.#keptBytes = keeps ? bytes : 0;
    kept.bytes += this.#keptBytes;
  }

  ack(): Confirmation {
    return this.#end(false, () => this.#decide("ack"));
  }

  nack(failure: DeliveryFailure = FAILED): Confirmation {
    const { rules, link } = this.#queue.context;
    const disposition = dispositionAfter(failure, this.message, rules.of(this.message.channel), link.clock.now());
    return disposition.kind === "dead"
      ? this.deadLetter(disposition)
      : this.#end(true, () => this.#putBack(disposition));
  }

  release(): Confirmation {
    return this.#end(false, () => this.#decide("return"));
  }

  moveTo(channel: string): Confirmation {
    return this.#end(false, () => this.#decide({ moveTo: inHostOf(this.message.channel, channel) }));
  }

  deadLetter({ to: queue, death }: DeadLetter): Confirmation {
    const { rules, link, counters, publish } = this.#queue.context;
    const to = death.via ? deadLetterChannelOf(this.message.channel) : queue;
    const policy = { expiresAt: expiryOf(rules.of(to), link.clock.now()) };
    const copy = {
      ...this.message,
      channel: to,
      deliveries: 0,
      failures: 0,
      reason: undefined,
      topic: undefined,
      death,
      policy,
    };
    const reroute = death.via && ((): Promise<void> => publish(asDeadEvent(this.message, death)));
    const moved = this.#end(false, () => this.#replaceWith(copy, () => this.#decide({ moveTo: to }), reroute));
    moved?.then(
      () => counters.deadLettered++,
      () => {},
    );
    return moved;
  }

  #putBack({ deliveries, failures, reason, retryAt }: Requeue): Confirmation {
    const { message } = this;
    const { rules, link } = this.#queue.context;
    const settings = rules.of(message.channel);
    // KubeMQ discards a message on its last NAck, so the message is moved to the end of its own queue instead.
    const isLast = message.receiveCount >= (message.policy.maxDeliveries ?? KUBEMQ_MAX_DELIVERIES);
    const plainly = (): Confirmation => this.#decide(isLast ? { moveTo: message.channel } : "nack");
    // NAcks and copies travel separately. So all the messages of a consumer that has left use the same one of the two,
    // and keep their order.
    const mayCount =
      retryAt !== undefined ||
      (!settings.retryDelayMs && deliveryLimit(message, settings) - failures > FAILURES_TO_SPARE);
    const waitMs = (retryAt ?? 0) - link.clock.now();
    if (!isLast && mayCount && waitMs <= 0 && reason === message.reason) return plainly();
    const policy = { ...message.policy, deliverAt: waitMs > 0 ? retryAt : undefined };
    return this.#replaceWith({ ...message, deliveries, failures, reason, policy }, () => {
      if (waitMs <= 0) return plainly();
      // No delayed copy could be made, so the gateway waits out the delay itself before it puts the message back.
      void pause(link.clock, waitMs, this.transaction.stream.ended)
        .then(plainly)
        .catch(() => {});
      return undefined;
    });
  }

  /** Sends `copy`, or calls `send` in place of that, and then acknowledges the original. If that fails, `otherwise` gives KubeMQ's nearest verdict. */
  #replaceWith(copy: FetchedMessage, otherwise: () => Confirmation, send?: () => Promise<void>): Confirmation {
    const { link, sender } = this.#queue.context;
    // The stream has ended, so KubeMQ has put the original back, and a copy would be a duplicate.
    if (!this.transaction.stream.isOpen) return otherwise();
    const replace = async (): Promise<void> => {
      try {
        if (this.#keptBytes === 0) throw new Error("there was no room to keep it (STOMPGATE_MAX_BUFFERED_BYTES)");
        await (send?.() ?? sender.send(copy, copy.policy, historyTagsOf(copy)));
      } catch (error) {
        const fields = { channel: copy.channel, reason: textOf(error) };
        link.log.warn("A failed message could not be copied, so it goes on without its reason and count", fields);
        return otherwise();
      }
      if (copy.channel === this.message.channel && !copy.policy.deliverAt) this.#queue.notePutBack();
      return this.#decide("ack");
    };
    const done = replace();
    this.#queue.noteCopying(done);
    return done;
  }

  #decide(verdict: KubemqVerdict): Confirmation {
    if (verdict === "nack" || verdict === "return") this.#queue.notePutBack();
    return this.transaction.decide(this.message.sequence, verdict);
  }

  #end(failed: boolean, settle: () => Confirmation): Confirmation {
    if (this.#ended) return undefined;
    this.#ended = true;
    this.#queue.context.kept.bytes -= this.#keptBytes;
    this.#queue.noteEnded(this, failed);
    return settle();
  }
}
