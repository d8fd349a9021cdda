// An event or store message with a delay waits on disk, as a delayed message of the queue `DELAYED_EVENTS`. That queue's
// only consumer is here. It sends each message on in the commit that acknowledges it, so none is published twice.
// A dead letter for an exchange passes through the same queue, because the storage thread cannot reach subscribers.

import type { Lease, PacedSubscription, QueueReceiver, Send } from "../broker/broker.ts";
import { DELAYED_EVENTS, hostPrefixOf, inHostOf, localNameOf } from "../broker/channel.ts";
import { type QueuedMessage, sizeOf } from "../broker/message.ts";
import { Alarm } from "../broker/primitives/timers.ts";
import { asDeadEvent } from "../broker/queues/disposition.ts";
import { exchangeNameOf, TOPIC_EXCHANGE } from "../broker/router.ts";
import { COPY_BYTES } from "../broker/sharing/costs.ts";
import type { EmbeddedBroker } from "./embedded-broker.ts";
import type { Intake } from "./intake.ts";

/** After a start, subscribers have this long to reconnect before the events that waited through the stop go out. */
const RECONNECT_MS = 5000;
const RETRY_MS = 1000;
/** How often a message looks for an exchange or a virtual host that has been taken out of the definitions. */
const WITHDRAWN_MS = 60_000;
/** The limits of one round, which is one commit. Only one is in flight, so a failed round is never overtaken. */
const ROUND_MESSAGES = 512;
const ROUND_BYTES = 2 * 1024 * 1024;

/** The queue message that stands for `send` until it is due. The queue itself acts only on its delay and expiry. */
export function untilDue(pattern: "events" | "store", { message, policy: asked = {} }: Send): Send {
  const { deliverAt, expiresAt, ...policy } = asked;
  return {
    pattern: "queues",
    message: { ...message, channel: inHostOf(message.channel, DELAYED_EVENTS), topic: localNameOf(message.channel) },
    policy: { deliverAt, expiresAt, whenDue: { pattern, policy } },
  };
}

function onceDue(message: QueuedMessage): Send {
  const { channel, topic, metadata, tags, body, id, clientId, isText, policy, death } = message;
  if (death) return { pattern: "events", message: asDeadEvent(message, death) };
  return {
    pattern: policy.whenDue?.pattern ?? "events",
    message: { channel: hostPrefixOf(channel) + topic, metadata, tags, body, id, clientId, isText },
    policy: { ...policy.whenDue?.policy, expiresAt: policy.expiresAt },
  };
}

export class DelayedEvents implements QueueReceiver {
  readonly #queue: string;
  readonly #broker: EmbeddedBroker;
  readonly #intake: Intake;
  readonly #alarm: Alarm;
  #subscription: PacedSubscription | undefined;
  #round: { readonly send: Send; readonly lease: Lease }[] = [];
  #roundBytes = 0;
  #state: "ready" | "publishing" | "resting" | "closed" = "ready";

  constructor(queue: string, broker: EmbeddedBroker, intake: Intake) {
    this.#queue = queue;
    this.#broker = broker;
    this.#intake = intake;
    this.#alarm = new Alarm(broker.clock, () => {
      this.#state = "ready";
      this.wake();
    });
  }

  /** Called at a start, if messages are waiting. */
  restore(): void {
    this.#rest(RECONNECT_MS);
  }

  /** Becomes the queue's consumer. Until a message has been delayed, the queue is not opened, and is listed nowhere. */
  wake(): void {
    if (this.#state !== "ready") return;
    this.#subscription ??= this.#broker.queues.subscribe(this.#queue, this);
    this.#subscription.resume();
  }

  close(): void {
    this.#state = "closed";
    this.#alarm.cancel();
  }

  credit(): number {
    return this.#state === "ready" && this.#roundBytes < ROUND_BYTES ? ROUND_MESSAGES - this.#round.length : 0;
  }

  deliver(message: QueuedMessage, lease: Lease): void {
    const send = onceDue(message);
    if (this.#isWithdrawn(send)) {
      void lease.nack({ kind: "failed", delayMs: WITHDRAWN_MS });
      return;
    }
    this.#roundBytes += sizeOf(message) + COPY_BYTES * this.#broker.declarations.countBindings(send.message.channel);
    if (this.#round.push({ send, lease }) === 1) queueMicrotask(() => void this.#publish());
  }

  /** The storage has restarted, or the queue is damaged. */
  fail(): void {
    this.#subscription = undefined;
    this.#rest(RETRY_MS);
  }

  /** A dead letter need not wait for its exchange, since it has a dead-letter queue to go to. */
  #isWithdrawn({ message: { channel, death } }: Send): boolean {
    const { queueRules, declarations } = this.#broker;
    if (hostPrefixOf(channel) !== "" && !queueRules.hostOf(channel)) return true;
    return !death && exchangeNameOf(channel) !== TOPIC_EXCHANGE && !declarations.exchangeOf(channel);
  }

  async #publish(): Promise<void> {
    const sends = this.#round.map(({ send }) => send);
    const answers = this.#round.map(({ lease }) => ({ lease, verdict: "ack" as const }));
    [this.#round, this.#roundBytes] = [[], 0];
    if (this.#state === "ready") this.#state = "publishing";
    try {
      await this.#intake.sendTogether(sends, answers, true).confirmation;
      if (this.#state === "publishing") this.#state = "ready";
      this.wake();
    } catch {
      // The disk is failing or full. The messages are back in their places, and no subscriber has seen them.
      this.#rest(RETRY_MS);
    }
  }

  #rest(forMs: number): void {
    if (this.#state === "closed") return;
    this.#state = "resting";
    this.#alarm.setWithin(forMs);
  }
}
