// Gives each message whose `traceparent` is sampled its spans. All protocols reach a back end through `Broker`, so this
// wraps that, and a server that does not trace runs none of it. Each span is a child of the sender's.
import {
  type Attributes,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import {
  type Broker,
  type Lease,
  type LeaseVerdict,
  newTally,
  type Receiver,
  type Send,
  type SendTally,
} from "../broker/broker.ts";
import { offers } from "../broker/capabilities.ts";
import { hostOf, isOwn, isTemporary, localNameOf } from "../broker/channel.ts";
import type { Clock } from "../broker/clock.ts";
import { BrokerError } from "../broker/errors.ts";
import { shortName } from "../broker/management/connections.ts";
import type { Message, Pattern, QueuedMessage } from "../broker/message.ts";
import { BoundedMap } from "../broker/primitives/bounded-map.ts";
import { dispositionAfter, FAILED, TIMED_OUT, type Verdict } from "../broker/queues/disposition.ts";
import { shownNameOf } from "../broker/shown-name.ts";
import type { Tags } from "../broker/tags.ts";
import type { Counters } from "../telemetry/telemetry.ts";

/** Our name for each operation, with its span's kind and its type in OpenTelemetry's messaging conventions. */
const STEPS = {
  send: [SpanKind.PRODUCER, "send"],
  wait: [SpanKind.INTERNAL, undefined],
  deliver: [SpanKind.CONSUMER, "process"],
} as const;
const OUTCOMES = { failed: "nack", rejected: "rejected", abandoned: "abandoned" } as const;
const MAX_RETURNED = 10_000;

type TracedSend = Omit<Send, "pattern"> & { readonly pattern: Pattern };

const propagator = new W3CTraceContextPropagator();
const TAGS = { keys: (): string[] => [], get: (tags: Tags, name: string) => tags.get(name) };

/** `target`, with some methods replaced. */
function overriding<T extends object>(target: T, methods: Partial<NoInfer<T>>): T {
  return new Proxy(target, {
    get(_, name) {
      const value = methods[name as keyof T] ?? target[name as keyof T];
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
}

function finish(span: Span, outcome: string, isFailure = false, more: Attributes = {}): void {
  span.setAttributes({ "stompgate.outcome": outcome, ...more });
  if (isFailure) span.setAttribute("error.type", outcome).setStatus({ code: SpanStatusCode.ERROR });
  span.end();
}

function failureOf(error: unknown): string {
  return error instanceof BrokerError ? error.failure : "_OTHER";
}

export function traced<B extends Broker>(broker: B, tracer: Tracer, clock: Clock, counters: Counters): B {
  /** For each lease that is traced: the back end's own lease, and how to end the delivery's span. */
  const leases = new WeakMap<Lease, { readonly own: Lease; end(verdict: Verdict): void }>();
  /** By its stable id, when a message last went back to its queue. */
  const returnedAt = new BoundedMap<string, number>(MAX_RETURNED);

  function start(
    step: keyof typeof STEPS,
    pattern: Pattern,
    { channel, tags, body, id }: Message,
    more?: Attributes,
    startTime?: Date,
  ): Span | undefined {
    const parent = propagator.extract(ROOT_CONTEXT, tags, TAGS);
    if (!((trace.getSpanContext(parent)?.traceFlags ?? 0) & 1)) return undefined;
    const [kind, type] = STEPS[step];
    const destination = shownNameOf(localNameOf(channel));
    const attributes = {
      "messaging.system": "stompgate",
      "messaging.operation.name": step,
      "messaging.operation.type": type,
      "messaging.destination.name": destination,
      "messaging.destination.temporary": isTemporary(channel) || undefined,
      "messaging.message.id": shortName(id ?? "") || undefined,
      "messaging.message.conversation_id": shortName(tags.get("correlation-id") ?? "") || undefined,
      "messaging.message.body.size": body.length,
      "stompgate.pattern": pattern,
      "stompgate.vhost": hostOf(channel),
      ...more,
    };
    // The conventions keep names that the server makes up out of a span's name.
    const name = isOwn(destination) ? step : `${step} ${destination}`;
    return tracer.startSpan(name, { kind, attributes, startTime }, parent);
  }

  /** The spans last until the back end has confirmed the messages, or refused them. */
  function sending<S extends TracedSend, T>(
    sends: readonly S[],
    send: (sends: readonly S[]) => T,
    confirmationOf: (sent: T) => Promise<unknown> | undefined,
  ): T {
    const spans = sends.map(({ pattern, message }) => start("send", pattern, message));
    if (!spans.some(Boolean)) return send(sends);
    const tallied = sends.map((each) => ({ ...each, tally: each.tally ?? newTally() }));
    const end = (outcomeOf: (send: (typeof tallied)[number]) => string, isFailure?: true): void => {
      for (const [index, each] of tallied.entries()) if (spans[index]) finish(spans[index], outcomeOf(each), isFailure);
    };
    const fail = (error: unknown): void => end(() => failureOf(error), true);
    try {
      const sent = send(tallied);
      Promise.resolve(confirmationOf(sent)).then(() => end(acceptanceOf), fail);
      return sent;
    } catch (error) {
      fail(error);
      throw error;
    }
  }

  /** KubeMQ does not tell who got an event. */
  function acceptanceOf({ pattern, policy, tally }: TracedSend & { tally: SendTally }): string {
    if (tally.isDuplicate) return "duplicate";
    const isCounted = pattern === "events" && !policy?.deliverAt && offers(broker.capabilities, "local storage");
    return isCounted && tally.subscribers + tally.queues === 0 ? "unheard" : "accepted";
  }

  const holderOf = ({ holder }: Receiver): Attributes => ({ "messaging.client.id": holder?.clientId || undefined });

  /** For the deliveries that nobody acknowledges. `deliver` returns false if the receiver passes over the message. */
  function delivering<T>(pattern: Pattern, message: Message, receiver: Receiver, deliver: () => T): T {
    const droppedBefore = counters.droppedEvents;
    const result = deliver();
    const span = result !== false && start("deliver", pattern, message, holderOf(receiver));
    const isDropped = counters.droppedEvents > droppedBefore;
    if (span) finish(span, isDropped ? "dropped" : "delivered", isDropped);
    return result;
  }

  function leasing(message: QueuedMessage, own: Lease, receiver: Receiver): Lease {
    const span = start("deliver", "queues", message, holderOf(receiver));
    if (!span) return own;
    const id = broker.stableIdOf(message);
    const about = { "messaging.message.id": shortName(message.id || id), "stompgate.delivery": message.deliveries };
    const since = Math.min(returnedAt.get(id) ?? message.timestamp, clock.now());
    start("wait", "queues", message, about, new Date(since))?.end();
    span.setAttributes(about);
    // A lease must not keep the body in memory.
    const { channel, deliveries, failures, reason, policy } = message;
    const end = (verdict: Verdict): void => {
      if (verdict === "ack") return void finish(span, "ack");
      const history = { channel, deliveries, failures, reason, policy };
      const next = dispositionAfter(verdict, history, broker.queueRules.of(channel), clock.now());
      const dead = next.kind === "dead" ? { "stompgate.dead_letter_to": shownNameOf(localNameOf(next.to)) } : undefined;
      if (!dead) returnedAt.set(id, clock.now());
      finish(span, verdict === TIMED_OUT ? "timeout" : OUTCOMES[verdict.kind], true, dead);
    };
    const lease: Lease = {
      ack() {
        end("ack");
        return own.ack();
      },
      nack(failure) {
        end(failure ?? FAILED);
        return own.nack(failure);
      },
      release() {
        returnedAt.set(id, clock.now());
        finish(span, "released");
        return own.release();
      },
      moveTo(to) {
        finish(span, "moved", false, { "stompgate.moved_to": to });
        return own.moveTo(to);
      },
    };
    leases.set(lease, { own, end });
    return lease;
  }

  function sendTogether(sends: readonly Send[], answers: readonly LeaseVerdict[]): ReturnType<Broker["sendTogether"]> {
    const own = answers.map(({ lease, verdict }) => ({ lease: leases.get(lease)?.own ?? lease, verdict }));
    // A transaction that is refused puts its messages back.
    const end = (isRefused: boolean): void => {
      for (const { lease, verdict } of answers)
        leases.get(lease)?.end(isRefused ? { kind: "abandoned", oldest: false } : verdict);
    };
    try {
      const sent = sending(
        sends,
        (tallied) => broker.sendTogether(tallied, own),
        ({ confirmation }) => confirmation,
      );
      sent.confirmation.then(
        () => end(false),
        () => end(true),
      );
      return sent;
    } catch (error) {
      end(true);
      throw error;
    }
  }

  const methods: Partial<Broker> = {
    sendTogether,
    send: (send) =>
      sending(
        [send],
        ([tallied = send]) => broker.send(tallied),
        (sent) => sent?.confirmation,
      ),
    replace: (queue, sequence, send) =>
      sending(
        [send],
        ([tallied = send]) => broker.replace(queue, sequence, tallied),
        (sent) => sent,
      ),
    request: (message) =>
      sending(
        [{ pattern: message.pattern, message }],
        () => broker.request(message),
        ({ answer }) => answer,
      ),
    subscribeToQueue: (channel, receiver) =>
      broker.subscribeToQueue(
        channel,
        overriding(receiver, {
          deliver: (message, lease) => receiver.deliver(message, leasing(message, lease, receiver)),
        }),
      ),
    subscribeToEvents: (channel, group, receiver) =>
      broker.subscribeToEvents(
        channel,
        group,
        overriding(receiver, {
          deliver: (message) => delivering("events", message, receiver, () => receiver.deliver(message)),
        }),
      ),
    subscribeToStore: (channel, group, from, receiver) =>
      broker.subscribeToStore(
        channel,
        group,
        from,
        overriding(receiver, {
          deliver: (message) => delivering("store", message, receiver, () => receiver.deliver(message)),
        }),
      ),
    subscribeToRequests: (pattern, channel, group, receiver) =>
      broker.subscribeToRequests(
        pattern,
        channel,
        group,
        overriding(receiver, {
          deliver: (request, replyTo) =>
            delivering(pattern, request, receiver, () => receiver.deliver(request, replyTo)),
        }),
      ),
  };
  return overriding(broker, methods as Partial<B>);
}
