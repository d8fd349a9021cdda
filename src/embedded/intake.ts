// Takes sent messages in. A message for a queue or the store becomes a put for the committer. An event goes to the
// subscribers of each exchange that it reaches, and becomes one put for each queue that is bound to any of them.

import { hash } from "node:crypto";
import { type EventReceiver, type InFlight, type LeaseVerdict, putBack, type Send } from "../broker/broker.ts";
import { AUDIT_TRAIL, hostPrefixOf, isTemporaryHere, localNameOf } from "../broker/channel.ts";
import { BrokerError } from "../broker/errors.ts";
import { type Message, type QueuePolicy, sizeOf } from "../broker/message.ts";
import { BoundedMap } from "../broker/primitives/bounded-map.ts";
import type { Death } from "../broker/queues/dead-letters.ts";
import { queuesForDead } from "../broker/queues/disposition.ts";
import {
  deadLetterPriorityIn,
  fits,
  overflowOf,
  type QueueLength,
  withExpiry,
  withImmediateExpiry,
  withPriority,
} from "../broker/queues/settings.ts";
import type { EventRoute } from "../broker/router.ts";
import { COPY_BYTES } from "../broker/sharing/costs.ts";
import { WIDE_AUDIENCE } from "../broker/sharing/scheduler.ts";
import type { NewPut } from "./commit/batch.ts";
import { Settlements } from "./commit/settlements.ts";
import { untilDue } from "./delayed-events.ts";
import type { EmbeddedBroker } from "./embedded-broker.ts";
import type { QueueLease } from "./queue/lease.ts";
import { NO_POLICY } from "./records.ts";
import { MESSAGE_BYTES } from "./storage/host-bytes.ts";
import type { StoredDeath } from "./storage/queue/entries.ts";
import { needsRoom, RecordSharing } from "./storage/storage.ts";

/** A message is copied on its way to the disk. A large one is copied in pieces, and no more than this at a time. */
const LARGEST_COPY_BYTES = 4 * 1024 * 1024;
const MAX_KNOWN_LENGTHS = 10_000;
/** How many ids of events are remembered, for all topics together. */
const MAX_EVENT_IDS = 100_000;
const NO_PUTS: readonly NewPut[] = [];

type RoutedSend = Send & { readonly route?: EventRoute };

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
  /** The same for the virtual hosts that have a limit on bytes, by prefix. */
  readonly hostBytes = new Map<string, number>();
  /** By a hash of its topic and id, the confirmation of each recent event that had an id. */
  readonly #eventIds = new BoundedMap<string, Promise<unknown>>(MAX_EVENT_IDS);
  readonly #broker: EmbeddedBroker;

  constructor(broker: EmbeddedBroker) {
    this.#broker = broker;
  }

  forgetLengths(): void {
    this.lengths.clear();
    this.hostBytes.clear();
  }

  send(given: Send): InFlight | undefined {
    if (hasEventId(given)) return this.#sendOnce([given], ([fresh]) => fresh && this.send(fresh));
    const { scheduler } = this.#broker.options;
    const send = this.#routed(given);
    const puts = this.#isOnlyLive(send) ? NO_PUTS : this.#putsFor(send);
    const kept = puts.length > 0 ? this.#keep(send, puts) : undefined;
    if (!isLiveEvent(send)) return kept;
    if (!scheduler.isOutOfTurn || this.#audienceOf(send) <= WIDE_AUDIENCE) {
      this.#fanOut(send, kept !== undefined);
      return kept;
    }
    // An event with many subscribers costs a write to each socket. The sender is running ahead of the scheduler's line,
    // which only light work may do, so the event joins the line.
    const confirmation = scheduler.inTurn(() => this.#fanOut(send, kept !== undefined)).then(() => kept?.confirmation);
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
    const events: [RoutedSend, isKept: boolean][] = [];
    let bytes = 0;
    try {
      for (const given of sends) {
        const send = this.#routed(given);
        const more = this.#putsFor(send, wereAccepted);
        if (isLiveEvent(send)) events.push([send, more.length > 0]);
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
    const mayOverflow =
      puts.some((put) => put.pattern === "queues" && overflowOf(queueRules.of(put.message.channel)) === "refuse") ||
      this.#mayFillHost(puts);
    const confirmation = this.#fanOutAfter(kept?.confirmation, events);
    // The events go out later, and the sender's next ones must not overtake them.
    return { confirmation, bytes, pausesSender: mayOverflow || events.length > 0 || kept?.isQueuedAsLarge === true };
  }

  replace(queue: string, sequence: number, send: Send): Promise<void> {
    const { committer, queues } = this.#broker;
    const unit = new Settlements();
    unit.list.push({ kind: "withdraw", channel: queue, number: sequence });
    // The storage withdraws only an unclaimed entry, and the queue may have read this one ahead.
    unit.beforeLeaving = () => queues.releaseWaiting(queue);
    const routed = this.#routed(send);
    const puts = this.#putsFor(routed);
    return this.#fanOutAfter(
      committer.put(puts, unit).confirmation,
      isLiveEvent(send) ? [[routed, puts.length > 0]] : [],
    );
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
      if (first && each.tally) each.tally.isDuplicate = true;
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
    const mayOverflow = puts.some((put) => this.#mayOverflow(put)) || this.#mayFillHost(puts);
    // The storage checks only units against a queue's limits, and all the copies of an event are kept or none.
    const unit = mayOverflow || puts.length > 1 || !needsRoom(send.message.channel) ? new Settlements() : undefined;
    const { confirmation, isQueuedAsLarge } = this.#broker.committer.put(puts, unit);
    return { confirmation, bytes: heldBytesOf(send, puts), pausesSender: mayOverflow || isQueuedAsLarge };
  }

  #routed(send: Send): RoutedSend {
    const { router, declarations } = this.#broker;
    const route = isLiveEvent(send) && router.route(send.message.channel, send.message.tags, declarations.isHeard);
    return route ? { pattern: "events", message: send.message, policy: send.policy, tally: send.tally, route } : send;
  }

  /** The quick answer for most events: no queue can want a copy. */
  #isOnlyLive(send: RoutedSend): boolean {
    return isLiveEvent(send) && !send.route && !send.message.death && !this.#broker.declarations.hasBindings;
  }

  #audienceOf({ message, route }: RoutedSend): number {
    const { events } = this.#broker;
    return route
      ? route.topics.reduce((sum, topic) => sum + events.countFor(topic), 0)
      : events.countFor(message.channel);
  }

  /** The puts that a send needs, if any. Throws if the message can be refused without asking the disk. */
  #putsFor(send: RoutedSend, wasAccepted = false): readonly NewPut[] {
    const { pattern, message, policy = NO_POLICY, tally } = send;
    const { settings, declarations, counters } = this.#broker;
    const storeMaxBytes = settings.storeMaxBytes && message.channel !== AUDIT_TRAIL ? settings.storeMaxBytes : 0;
    if (pattern === "store" && storeMaxBytes && message.body.length > storeMaxBytes && !wasAccepted)
      throw new BrokerError("too large", `The body is over STOMPGATE_STORE_MAX_BYTES, which is ${storeMaxBytes}.`);
    if (pattern !== "queues" && policy.deliverAt !== undefined) {
      const delayed = untilDue(pattern, send);
      this.#broker.delayedEventsIn(delayed.message.channel).wake();
      return this.#putsFor(delayed);
    }
    if (pattern === "events") return this.#copiesOf(send, policy);
    if (pattern === "store") return this.#admit([{ pattern, message, policy: NO_POLICY, sharing: RecordSharing.none }]);
    if (isTemporaryHere(message.channel) && !declarations.of(message.channel)) {
      counters.undeliverable++;
      return NO_PUTS;
    }
    declarations.noteNamed(message.channel);
    const asked = policy.death ? asDeadLetter(policy, policy.death) : policy;
    return this.#admit([
      { pattern, message, policy: this.#policyIn(message.channel, asked), sharing: RecordSharing.none, tally },
    ]);
  }

  /** The queues that the definitions file or a client has bound to an exchange that the event reaches, each once. */
  #queuesFor(send: RoutedSend): readonly string[] {
    const { declarations } = this.#broker;
    const { message: event, route } = send;
    const collecting =
      route && route.topics.length > 1
        ? route.topics.flatMap((topic) => declarations.queuesCollecting(topic, event.tags))
        : declarations.queuesCollecting(route?.topics[0] ?? event.channel, event.tags);
    if (route) for (const queue of route.queues) declarations.noteNamed(queue);
    const queues = !route
      ? collecting
      : collecting.length > 0
        ? [...new Set([...route.queues, ...collecting])]
        : route.queues;
    return event.death ? queuesForDead(event, event.death, queues, this.#audienceOf(send) > 0) : queues;
  }

  /** The copies share one record on disk. */
  #copiesOf(send: RoutedSend, asked: QueuePolicy): readonly NewPut[] {
    const queues = this.#queuesFor(send);
    if (queues.length === 0) return NO_PUTS;
    if (send.tally) send.tally.queues = queues.length;
    const { metadata, tags, body, id, clientId, isText } = send.message;
    const death: StoredDeath | undefined = send.message.death;
    const topic = localNameOf(send.message.channel);
    const { queueRules } = this.#broker;
    const first = queues.length === 1 ? RecordSharing.none : RecordSharing.first;
    return this.#admit(
      queues.map((channel, index) => ({
        pattern: "queues",
        message: { channel, metadata, tags, body, id, clientId, isText, topic },
        policy: this.#policyIn(
          channel,
          death ? { death, priority: deadLetterPriorityIn(queueRules.of(channel), death.priority) } : asked,
        ),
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
    // A channel is in use from now on, but a message counts as sent only once a commit has taken it.
    for (const { pattern, message } of puts) activity.of(pattern, message.channel);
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

  /** An estimate that counts what is unwritten for all hosts. Where it is true, the storage decides. */
  #mayFillHost(puts: readonly NewPut[]): boolean {
    const { queueRules, committer } = this.#broker;
    const channel = puts[0]?.message.channel ?? "";
    const maxBytes = queueRules.hostOf(channel)?.maxBytes;
    if (maxBytes === undefined) return false;
    const bytes = puts.reduce(
      (sum, { message }) => sum + message.body.length + MESSAGE_BYTES,
      committer.unwrittenBytes,
    );
    return (this.hostBytes.get(hostPrefixOf(channel)) ?? maxBytes) + bytes > maxBytes;
  }

  #fanOut({ message: event, route, tally }: RoutedSend, isKept: boolean): void {
    const { activity, events, unroutable } = this.#broker;
    const seen = activity.countSent("events", event);
    let taken = route ? 0 : events.deliver(event, offerEvent);
    if (route)
      for (const channel of route.topics)
        taken += events.deliver(
          channel === event.channel ? event : { ...event, channel, topic: localNameOf(event.channel) },
          offerEvent,
        );
    seen.delivered += taken;
    if (tally) tally.subscribers = taken;
    if (taken === 0 && !isKept) unroutable.count(event.channel);
  }

  /** Once `kept` is confirmed, hands the events to their subscribers, a slice at a time. */
  #fanOutAfter(kept: Promise<void> | undefined, events: readonly [RoutedSend, isKept: boolean][]): Promise<void> {
    const fanOut = (): Promise<void> => this.#broker.options.scheduler.each(events, (event) => this.#fanOut(...event));
    if (events.length === 0) return kept ?? Promise.resolve();
    const published = kept?.then(fanOut) ?? fanOut();
    published.catch(() => {});
    return published;
  }
}
