// KubeMQ can acknowledge a message, put it back with its count raised, or move it unchanged. Whatever else a disposition
// asks for is done by sending a copy that says so in its tags, and acknowledging the original once that is confirmed.

import type { Lease } from "../../../broker/broker.ts";
import type { Confirmation } from "../../../broker/confirmation.ts";
import { detached, sizeOf } from "../../../broker/message.ts";
import { pause } from "../../../broker/primitives/timers.ts";
import {
  type DeadLetter,
  type DeliveryFailure,
  deliveryLimit,
  dispositionAfter,
  FAILED,
  type Requeue,
} from "../../../broker/queues/disposition.ts";
import { expiryOf } from "../../../broker/queues/rules.ts";
import { NO_TAGS } from "../../../broker/tags.ts";
import { KUBEMQ_MAX_DELIVERIES } from "../../protocol.ts";
import { textOf } from "../failures.ts";
import { type FetchedMessage, historyTagsOf } from "../wire.ts";
import type { GatewayQueue } from "./queue.ts";
import type { KubemqTransaction, KubemqVerdict } from "./transaction.ts";

/** An uncounted return may be a plain NAck, which KubeMQ counts, while the message is this far from its limit. */
const FAILURES_TO_SPARE = KUBEMQ_MAX_DELIVERIES / 2;
/** Small messages may use as much room again, so that someone's large ones do not take it all. */
const SMALL_BYTES = 64 * 1024;

export class KubemqLease implements Lease {
  readonly transaction: KubemqTransaction;
  /** With no body and no tags, if there was no room to keep them. */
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
    return this.#end(false, () => this.#decide({ moveTo: channel }));
  }

  deadLetter({ to, death }: DeadLetter): Confirmation {
    const { rules, link, counters } = this.#queue.context;
    const policy = { expiresAt: expiryOf(rules.of(to), link.clock.now()) };
    const copy = { ...this.message, channel: to, deliveries: 0, failures: 0, reason: undefined, death, policy };
    const moved = this.#end(false, () => this.#replaceWith(copy, () => this.#decide({ moveTo: to })));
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
    // KubeMQ discards a message on its last NAck, so that one is never sent.
    const isLast = message.receiveCount >= (message.policy.maxDeliveries ?? KUBEMQ_MAX_DELIVERIES);
    const plainly = (): Confirmation => this.#decide(isLast ? { moveTo: message.channel } : "nack");
    // What a leaver had goes back all in one way, so that its oldest stays the oldest.
    const mayCount =
      retryAt !== undefined ||
      (!settings.retryDelayMs && deliveryLimit(message, settings) - failures > FAILURES_TO_SPARE);
    const waitMs = (retryAt ?? 0) - link.clock.now();
    if (!isLast && mayCount && waitMs <= 0 && reason === message.reason) return plainly();
    const policy = { ...message.policy, deliverAt: waitMs > 0 ? retryAt : undefined };
    return this.#replaceWith({ ...message, deliveries, failures, reason, policy }, () => {
      if (waitMs <= 0) return plainly();
      // Holding on to it keeps the delay, for as long as this gateway lasts.
      void pause(link.clock, waitMs, this.transaction.stream.ended)
        .then(plainly)
        .catch(() => {});
      return undefined;
    });
  }

  /** Where no copy can be made, `otherwise` does the nearest thing that KubeMQ offers. */
  #replaceWith(copy: FetchedMessage, otherwise: () => Confirmation): Confirmation {
    const { link, sender } = this.#queue.context;
    // The original has gone back with its stream.
    if (!this.transaction.stream.isOpen) return otherwise();
    const replace = async (): Promise<void> => {
      try {
        if (this.#keptBytes === 0) throw new Error("there was no room to keep it (STOMPGATE_MAX_BUFFERED_BYTES)");
        await sender.send(copy, copy.policy, historyTagsOf(copy));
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
