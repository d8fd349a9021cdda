// Takes sent messages in. A message for a queue or the store becomes a put for the committer. An event goes to its
// subscribers, and becomes one put for each queue that is bound to its topic.

import { hash } from "node:crypto";
import { type EventReceiver, type InFlight, type LeaseVerdict, putBack, type Send } from "../broker/broker.ts";
import { isTemporaryHere } from "../broker/channel.ts";
import { BrokerError } from "../broker/errors.ts";
import { type Message, type QueuePolicy, sizeOf } from "../broker/message.ts";
import { BoundedMap } from "../broker/primitives/bounded-map.ts";
import type { Death } from "../broker/queues/dead-letters.ts";
import {
  fits,
  overflowOf,
  type QueueLength,
  withExpiry,
  withImmediateExpiry,
  withPriority,
} from "../broker/queues/rules.ts";
import { COPY_BYTES } from "../broker/sharing/costs.ts";
import { WIDE_AUDIENCE } from "../broker/sharing/scheduler.ts";
import type { NewPut } from "./commit/batch.ts";
import { Settlements } from "./commit/settlements.ts";
import { untilDue } from "./delayed-events.ts";
import type { EmbeddedBroker } from "./embedded-broker.ts";
import type { QueueLease } from "./queue/lease.ts";
import { NO_POLICY } from "./records.ts";
import type { StoredDeath } from "./storage/queue/entries.ts";
import { RecordSharing } from "./storage/storage.ts";

/** A message is copied on its way to the disk. A large one is copied in pieces, and no more than this at a time. */
const LARGEST_COPY_BYTES = 4 * 1024 * 1024;
const MAX_KNOWN_LENGTHS = 10_000;
/** How many ids of events are remembered, for all topics together. */
const MAX_EVENT_IDS = 100_000;
const NO_PUTS: readonly NewPut[] = [];

function asDeadLetter({ priority, group, ...policy }: QueuePolicy, death: Death): QueuePolicy {
  const stored: StoredDeath = { ...death, priority, group };
  return { ...policy, death: stored };
}

/** Whether sending this hands an event to subscribers. A delayed event is only stored for now. */
function isLiveEvent({ pattern, policy }: Send): boolean {
  return pattern === "events" && policy?.deliverAt === undefined;
}

function hasEventId({ pattern, policy }: Send): boolean {
  return policy?.eventId !== undefined && pattern === "events";
}

function offerEvent(receiver: EventReceiver, message: Message): boolean {
  return receiver.deliver(message);
}

/** The memory that a send holds until it is confirmed. */
function heldBytesOf({ pattern, message }: Send, puts: readonly NewPut[]): number {
  const bytes = sizeOf(message);
  return bytes + Math.min(bytes, LARGEST_COPY_BYTES) + (pattern === "events" ? puts.length * COPY_BYTES : 0);
}

/** `Broker` documents the public methods. */
export class Intake {
  /**
   * The committed lengths of queues that refuse messages when full. The storage has the last word on a message that may
   * not fit. These lengths spare the senders of all other messages from waiting for that word.
   */
  readonly lengths = new BoundedMap<string, QueueLength>(MAX_KNOWN_LENGTHS);
  /** By a hash of its topic and id, the confirmation of each recent event that had an id. */
  readonly #eventIds = new BoundedMap<string, Promise<unknown>>(MAX_EVENT_IDS);
  readonly #broker: EmbeddedBroker;

  constructor(broker: EmbeddedBroker) {
    this.#broker = broker;
  }

  send(send: Send): InFlight | undefined {
    if (hasEventId(send)) return this.#sendOnce([send], ([fresh]) => fresh && this.send(fresh));
    const { scheduler } = this.#broker.options;
    const { message } = send;
    const puts = this.#putsFor(send);
    const kept = puts.length > 0 ? this.#keep(send, puts) : undefined;
    if (!isLiveEvent(send)) return kept;
    if (!scheduler.isOutOfTurn || this.#broker.events.countFor(message.channel) <= WIDE_AUDIENCE) {
      this.#fanOut(message);
      return kept;
    }
    // An event with many subscribers costs a write to each socket. The sender is running ahead of the scheduler's line,
    // which only light work may do, so the event joins the line.
    const confirmation = scheduler.inTurn(() => this.#fanOut(message)).then(() => kept?.confirmation);
    confirmation.catch(() => {});
    return { confirmation, bytes: heldBytesOf(send, puts), pausesSender: true };
  }

  /** `wereAccepted` is for delayed messages. Their senders have been told that they are safe, so no limit refuses them. */
  sendTogether(sends: readonly Send[], answers: readonly LeaseVerdict[], wereAccepted = false): InFlight {
    if (sends.some(hasEventId)) return this.#sendOnce(sends, (fresh) => this.sendTogether(fresh, answers));
    const { committer, queueRules } = this.#broker;
    const leases = answers.map(({ lease }) => lease as QueueLease);
    const voided = leases.find(({ queue }) => queue.voided)?.queue.voided;
    if (voided) {
      putBack(answers);
      return { confirmation: voided, bytes: 0, pausesSender: true };
    }
    const puts: NewPut[] = [];
    let bytes = 0;
    try {
      for (const send of sends) {
        const more = this.#putsFor(send, wereAccepted);
        bytes += heldBytesOf(send, more);
        for (const put of more) puts.push(put);
      }
    } catch (error) {
      putBack(answers);
      throw error;
    }
    const unit = new Settlements();
    unit.ignoresLimits = wereAccepted;
    for (const [index, { verdict }] of answers.entries()) {
      const lease = leases[index] as QueueLease;
      void (verdict === "ack" ? lease.ack(unit) : lease.nack(verdict, unit));
    }
    const kept = puts.length + answers.length > 0 ? committer.put(puts, unit) : undefined;
    // Messages that each fit a queue may not fit it together.
    const mayOverflow = puts.some(
      (put) => put.pattern === "queues" && overflowOf(queueRules.of(put.message.channel)) === "refuse",
    );
    // The events go out later, and the sender's next ones must not overtake them.
    const hasEvents = sends.some(isLiveEvent);
    const confirmation = this.#fanOutAfter(kept?.confirmation, sends);
    return { confirmation, bytes, pausesSender: mayOverflow || hasEvents || kept?.isQueuedAsLarge === true };
  }

  replace(queue: string, sequence: number, send: Send): Promise<void> {
    const { committer, queues } = this.#broker;
    const unit = new Settlements();
    unit.list.push({ kind: "withdraw", channel: queue, number: sequence });
    // The storage withdraws only an unclaimed entry, and the queue may have read this one ahead.
    unit.beforeLeaving = () => queues.releaseWaiting(queue);
    return this.#fanOutAfter(committer.put(this.#putsFor(send), unit).confirmation, [send]);
  }

  /** Leaves out the events that are repeats. A repeat is confirmed with the first, and a failed first can be sent again. */
  #sendOnce(sends: readonly Send[], send: (fresh: Send[]) => InFlight | undefined): InFlight {
    const keys = new Set<string>();
    const firsts: Promise<unknown>[] = [];
    const fresh = sends.flatMap((each) => {
      if (!hasEventId(each)) return [each];
      const key = hash("sha256", `${each.message.channel} ${each.policy?.eventId}`, "base64");
      const first = this.#eventIds.get(key);
      if (first) firsts.push(first);
      if (first || keys.has(key)) return [];
      keys.add(key);
      return [{ ...each, policy: { ...each.policy, eventId: undefined } }];
    });
    const inFlight = send(fresh);
    const confirmation = Promise.all([inFlight?.confirmation, ...firsts]).then(() => {});
    for (const key of keys) this.#eventIds.set(key, confirmation);
    confirmation.catch(() => {
      for (const key of keys) this.#eventIds.delete(key);
    });
    return { bytes: 0, pausesSender: false, ...inFlight, confirmation };
  }

  #keep(send: Send, puts: readonly NewPut[]): InFlight {
    const mayOverflow = puts.some((put) => this.#mayOverflow(put));
    // The storage checks only units against a queue's limits, and all the copies of an event are kept or none.
    const unit = mayOverflow || puts.length > 1 ? new Settlements() : undefined;
    const { confirmation, isQueuedAsLarge } = this.#broker.committer.put(puts, unit);
    return { confirmation, bytes: heldBytesOf(send, puts), pausesSender: mayOverflow || isQueuedAsLarge };
  }

  /** The puts that a send needs, if any. Throws if the message can be refused without asking the disk. */
  #putsFor(send: Send, wasAccepted = false): readonly NewPut[] {
    const { pattern, message, policy = NO_POLICY } = send;
    const { settings, declarations, counters } = this.#broker;
    const { storeMaxBytes } = settings;
    if (pattern === "store" && storeMaxBytes && message.body.length > storeMaxBytes && !wasAccepted)
      throw new BrokerError("too large", `The body is over STOMPGATE_STORE_MAX_BYTES, which is ${storeMaxBytes}.`);
    if (pattern !== "queues" && policy.deliverAt !== undefined) {
      this.#broker.delayedEvents.wake();
      return this.#putsFor(untilDue(pattern, send));
    }
    if (pattern === "events") return this.#copiesOf(message, policy);
    if (pattern === "store") return this.#admit([{ pattern, message, policy: NO_POLICY, sharing: RecordSharing.none }]);
    if (isTemporaryHere(message.channel) && !declarations.of(message.channel)) {
      counters.undeliverable++;
      return NO_PUTS;
    }
    const asked = policy.death ? asDeadLetter(policy, policy.death) : policy;
    return this.#admit([
      { pattern, message, policy: this.#policyIn(message.channel, asked), sharing: RecordSharing.none },
    ]);
  }

  /** One copy for each queue that is bound to the event's topic. The copies share one record on disk. */
  #copiesOf(event: Message, asked: QueuePolicy): readonly NewPut[] {
    const queues = this.#broker.declarations.queuesCollecting(event);
    if (queues.length === 0) return NO_PUTS;
    const { channel: topic, metadata, tags, body, id, clientId, isText } = event;
    const first = queues.length === 1 ? RecordSharing.none : RecordSharing.first;
    return this.#admit(
      queues.map((channel, index) => ({
        pattern: "queues",
        message: { channel, metadata, tags, body, id, clientId, isText, topic },
        policy: this.#policyIn(channel, asked),
        sharing: index === 0 ? first : RecordSharing.again,
      })),
    );
  }

  #admit(puts: readonly NewPut[]): readonly NewPut[] {
    const { settings, committer, activity } = this.#broker;
    this.#broker.refuseIfClosing();
    // Closing a connection does not free the messages that it sent, so backpressure on each connection is not enough.
    if (committer.unwrittenBytes > settings.maxBufferedBytes)
      throw new BrokerError("unavailable", "The server's disk has fallen too far behind. Send it again later.");
    for (const { pattern, message } of puts) activity.countSent(pattern, message);
    return puts;
  }

  /** What the sender asked for, in steady time and with the queue's own rules applied. */
  #policyIn(channel: string, asked: QueuePolicy): QueuePolicy {
    const { clock, queues, committer, queueRules } = this.#broker;
    const hasTaker = (): boolean =>
      queues.of(channel).some((queue) => queue.hasIdleConsumer(committer.unwritten(channel).count));
    const settings = queueRules.of(channel);
    const ranked = withPriority(clock.steadyPolicy(asked), settings);
    return withExpiry(withImmediateExpiry(ranked, settings, hasTaker, clock), settings, clock);
  }

  #mayOverflow({ pattern, message: { channel, body } }: NewPut): boolean {
    const { queueRules, committer } = this.#broker;
    if (pattern !== "queues") return false;
    const settings = queueRules.of(channel);
    if (overflowOf(settings) !== "refuse") return false;
    const known = this.lengths.get(channel);
    if (!known) return true;
    const unwritten = committer.unwritten(channel);
    return !fits(settings, known.count + unwritten.count + 1, known.bytes + unwritten.bytes + body.length);
  }

  #fanOut(event: Message): void {
    const activity = this.#broker.activity.countSent("events", event);
    activity.delivered += this.#broker.events.deliver(event, offerEvent);
  }

  /** Once `kept` is confirmed, hands the events among `sends` to their subscribers, a slice at a time. */
  #fanOutAfter(kept: Promise<void> | undefined, sends: readonly Send[]): Promise<void> {
    const events = sends.filter(isLiveEvent);
    const fanOut = (): Promise<void> =>
      this.#broker.options.scheduler.each(events, ({ message }) => this.#fanOut(message));
    if (events.length === 0) return kept ?? Promise.resolve();
    const published = kept?.then(fanOut) ?? fanOut();
    published.catch(() => {});
    return published;
  }
}
