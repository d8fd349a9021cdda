import type { Send } from "../../broker/broker.ts";
import { requirePolicy } from "../../broker/capabilities.ts";
import { BrokerError } from "../../broker/errors.ts";
import { detached, isRequestPattern, type Message, sizeOf } from "../../broker/message.ts";
import { ORDINARY_QUEUE } from "../../broker/queues/declarations.ts";
import { DEDUP_ID } from "../../broker/queues/header-names.ts";
import type { Tags } from "../../broker/tags.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import type { ConnectedClient } from "../client.ts";
import { SessionContext } from "../context.ts";
import type { Route } from "../destinations/destination.ts";
import { type Destination, namesTemporary, parseDestinations } from "../destinations/destination.ts";
import { ProtocolError } from "../errors.ts";
import { QUEUE_ARGUMENTS, withArguments } from "../headers/queue-arguments.ts";
import { mayAskForPolicy, policyOf, scheduleHeadersIn } from "../headers/queue-policy.ts";
import { tagsOf } from "../headers/tags.ts";
import { routingTypeIn } from "../headers/values.ts";
import { METADATA_HEADER } from "../headers/vocabulary.ts";
import { PendingReceipt } from "../output/pending-receipt.ts";
import { type Effect, effectOf, FailureImpact } from "../receipts.ts";
import { notAnAnswer } from "../rpc/responses.ts";
import type { SessionServices } from "../services.ts";
import { allowedDeclaration } from "../subscriptions/queue/existing.ts";
import { subscribeToReplies } from "./subscribe.ts";
import { sendTogether, type Transaction } from "./transactions.ts";

/** Whoever a SEND comes from: a connection, or an operator, who has no temporary destinations. */
export interface Sender {
  readonly services: SessionServices;
  readonly client: ConnectedClient;
}

const KEEPS_RECEIPT: Effect = { confirmations: [], impact: FailureImpact.message, keepsReceipt: true };

export function send(frame: RawFrame, context: SessionContext, transaction?: Transaction): Effect | undefined {
  const { services, client } = context;
  const watched = frame.watchedNames(services.headerNames);
  const route = routeOf(frame, services);
  const { destinations } = route;
  if (destinations[0].pattern === "reply") return answer(frame, destinations[0], context, transaction);
  const effect =
    transaction || destinations.length > 1
      ? sendInUnit(frame, destinations, watched, context, transaction)
      : sendAlone(frame, destinations[0], watched, context);
  services.foreignFeatures.noteInSend(client, route, frame, watched);
  return effect;
}

function answer(
  frame: RawFrame,
  address: Destination,
  context: SessionContext,
  transaction?: Transaction,
): Effect | undefined {
  if (!context.responses) throw notAnAnswer();
  const { respond, bytes } = context.responses.prepare(address, frame);
  if (!transaction) return { confirmations: [respond()], impact: FailureImpact.message, bytes };
  transaction.request(respond, bytes);
  return receiptIn(transaction, frame, context.services);
}

function sendAlone(
  frame: RawFrame,
  destination: Destination,
  watched: readonly string[],
  context: SessionContext,
): Effect | undefined {
  const { services, requests } = context;
  const { pattern } = destination;
  const origin = pattern === "events" && frame.find("receipt") ? new PendingReceipt(context.outbox) : undefined;
  const message = messageOf(frame, destination, context, origin);
  if (isRequestPattern(pattern)) return void requests.prepare(pattern, message, frame)();

  const inFlight = services.broker.send(outgoingOf(pattern as Send["pattern"], message, frame, watched, context));
  return inFlight || origin ? effectOf(inFlight, origin) : undefined;
}

function sendInUnit(
  frame: RawFrame,
  destinations: readonly Destination[],
  watched: readonly string[],
  context: SessionContext,
  transaction: Transaction | undefined,
): Effect | undefined {
  const { services, requests } = context;
  const sends: Send[] = [];
  for (const destination of destinations) {
    const { pattern } = destination;
    const message = messageOf(frame, destination, context);
    if (!isRequestPattern(pattern))
      sends.push(outgoingOf(pattern as Send["pattern"], message, frame, watched, context));
    else if (transaction) transaction.request(requests.prepare(pattern, detached(message), frame), sizeOf(message));
    else throw new ProtocolError("invalid destination", "A command or query cannot be one of a list of destinations.");
  }
  if (!transaction) return sendTogether(context, sends, [], frame.find("receipt") !== undefined);
  for (const each of sends) transaction.send(each);
  return receiptIn(transaction, frame, services);
}

function receiptIn(transaction: Transaction, frame: RawFrame, { settings }: SessionServices): Effect | undefined {
  const receipt = settings.receiptsWaitForCommit ? frame.get("receipt") : undefined;
  if (receipt === undefined) return undefined;
  transaction.keepReceipt(receipt);
  return KEEPS_RECEIPT;
}

export function defaultPatternOf(
  frame: RawFrame,
  settings: SessionServices["settings"],
): "queues" | "events" | undefined {
  return routingTypeIn("destination-type", frame.get("destination-type"), settings);
}

function routeOf(frame: RawFrame, { routes, settings, foreignFeatures }: SessionServices): Route {
  const defaultPattern = defaultPatternOf(frame, settings);
  const table = routes[defaultPattern ?? "usual"];
  const known = frame.recall("destination", table);
  if (known) return known;
  const text = frame.get("destination");
  const destinations = parseDestinations(text, settings, { subscribing: false, defaultPattern });
  const route = { destinations, foreign: foreignFeatures.inDestination(text as string, false, defaultPattern) };
  // A /reply/ address is used only once, so caching its route would waste the table.
  if (destinations[0].pattern !== "reply") frame.remember("destination", table, route);
  return route;
}

/** Builds the message of a SEND for one destination. Throws if the headers or the access policy forbid sending it. */
export function messageOf(frame: RawFrame, named: Destination, sender: Sender, origin?: object): Message {
  const { services, client } = sender;
  const connection = sender instanceof SessionContext ? sender : undefined;
  const { settings } = services;
  const { pattern } = named;
  if (pattern === "reply") throw notAnAnswer();
  const isRequest = isRequestPattern(pattern);
  let tags = tagsOf(frame, isRequest, isRequest ? undefined : services.defaultHeaders?.missingFrom(frame));
  const destination = connection?.temporaries.resolve(named) ?? named;
  client.authorize("write", pattern, destination);
  if (pattern !== "queues" && frame.find(DEDUP_ID))
    throw new ProtocolError("not supported", `Only a queue de-duplicates. Remove ${DEDUP_ID}, or send to /queue/.`);
  if (settings.temporaryQueues && !isRequest && connection)
    tags = withReplyAddress(tags, frame.get("reply-to"), connection);
  const isText = settings.mirrorsContentLength && !isRequest && !frame.find("content-length");
  return {
    channel: destination.channel,
    metadata: frame.text(METADATA_HEADER) ?? "",
    tags: client.stamped(tags),
    body: frame.body,
    isText,
    origin,
  };
}

function withReplyAddress(tags: Tags, replyTo: string | undefined, context: SessionContext): Tags {
  if (!namesTemporary(replyTo)) return tags;
  const { services } = context;
  const [named] = parseDestinations(replyTo, services.settings, { subscribing: false });
  if (!named.isLocal) return tags;
  const destination = context.temporaries.resolve(named);
  if (services.settings.subscribesToReplies) subscribeToReplies(destination, context);
  return tags.with("reply-to", context.temporaries.addressOf(destination));
}

/** Adds the queue policy that the frame's headers ask for. `watched` is the result of `frame.watchedNames`. */
export function outgoingOf(
  pattern: Send["pattern"],
  message: Message,
  frame: RawFrame,
  watched: readonly string[],
  sender: Sender,
): Send {
  const { broker, clock, settings } = sender.services;
  const { channel } = message;
  if (!mayAskForPolicy(frame, watched)) return { pattern, message, policy: undefined };
  const isQueued = pattern === "queues" || (pattern === "events" && broker.declarations.countBindings(channel) > 0);
  if (!isQueued) return { pattern, message, policy: undefined };
  const mayDeclare = pattern === "queues" && settings.queueArguments && sender instanceof SessionContext;
  if (mayDeclare && watched.some((name) => QUEUE_ARGUMENTS.includes(name))) declareBySending(channel, frame, sender);
  const now = clock.now();
  const asked = policyOf(frame, watched, settings, broker.queueRules.of(channel), now);
  if (!asked) return { pattern, message, policy: undefined };
  requirePolicy(broker.capabilities, asked);
  if ((asked.deliverAt ?? now) - now > broker.capabilities.maxDelayMs) {
    const names = scheduleHeadersIn(watched, settings.foreignHeaders).join(" and ");
    throw new BrokerError(
      "invalid",
      `Cannot honour ${names}: this back end cannot delay a message past ${broker.capabilities.maxDelayMs / 1000} seconds.`,
    );
  }
  return { pattern, message, policy: pattern === "queues" ? asked : { ...asked, dedupId: undefined } };
}

/** Arguments such as `x-max-length` can discard messages, so only a client that may read the queue may set them. */
function declareBySending(queue: string, frame: RawFrame, context: SessionContext): void {
  const { services, client } = context;
  const { broker, settings, foreignFeatures } = services;
  if (!client.may("read", "queues", queue)) {
    client.noteForeign(foreignFeatures.argumentsOfWriter);
    return;
  }
  const old = broker.declarations.of(queue) ?? ORDINARY_QUEUE;
  const declaration = withArguments(old, frame, settings, client);
  if (declaration !== old) void broker.declarations.declare(queue, allowedDeclaration(context, queue, declaration));
}
