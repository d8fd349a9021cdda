import type { Send } from "../../broker/broker.ts";
import { requireFeature, requirePolicy } from "../../broker/capabilities.ts";
import { detached, isRequestPattern, type Message, sizeOf } from "../../broker/message.ts";
import type { Tags } from "../../broker/tags.ts";
import type { Call, SendCommand, TemporaryReplyTo } from "../../profiles/commands.ts";
import type { Destination } from "../../profiles/names/destination.ts";
import type { ConnectedClient } from "../client.ts";
import type { SessionContext } from "../context.ts";
import { PendingReceipt } from "../output/pending-receipt.ts";
import { type Effect, effectOf, FailureImpact } from "../receipts.ts";
import { notAnAnswer } from "../rpc/responses.ts";
import type { SessionServices } from "../services.ts";
import { declareBySending } from "../subscriptions/queue/declaring.ts";
import { subscribeToReplies } from "./subscribe.ts";
import { sendTogether, type Transaction } from "./transactions.ts";

const KEEPS_RECEIPT: Effect = { confirmations: [], impact: FailureImpact.message, keepsReceipt: true };

export function send(command: SendCommand, context: SessionContext, receipt: string | undefined): Effect | undefined {
  const { destinations, call } = command;
  const transaction = context.transactions.named(command.transaction);
  const first = destinations[0] as Destination;
  if (!transaction && !call && destinations.length === 1) {
    const origin = first.pattern === "events" && receipt !== undefined ? new PendingReceipt(context.outbox) : undefined;
    const inFlight = context.services.broker.send(sendTo(first, command, context, origin));
    return inFlight || origin ? effectOf(inFlight, origin) : undefined;
  }
  if (!transaction && !command.isAtomic) return sendInTurn(command, context, receipt !== undefined);
  let effect: Effect | undefined;
  if (call) effect = makeCall(first, call, command, context, transaction);
  else {
    const sends = destinations.map((destination) => sendTo(destination, command, context));
    if (!transaction) return sendTogether(context, sends, [], receipt !== undefined);
    for (const each of sends) transaction.send(each);
  }
  if (transaction) transaction.sendFrames++;
  if (!transaction || !command.holdsReceipt || receipt === undefined) return effect;
  transaction.keepReceipt(receipt);
  return KEEPS_RECEIPT;
}

function sendInTurn(command: SendCommand, context: SessionContext, hasReceipt: boolean): Effect {
  const origin = hasReceipt ? new PendingReceipt(context.outbox) : undefined;
  // All are checked before the first is sent.
  const sends = command.destinations.map((destination) => sendTo(destination, command, context, origin));
  const all = sends.flatMap((each) => context.services.broker.send(each) ?? []);
  return {
    ...effectOf(undefined, origin),
    confirmations: all.map(({ confirmation }) => confirmation),
    bytes: Math.max(0, ...all.map(({ bytes }) => bytes)),
    pausesReading: all.some(({ pausesSender }) => pausesSender),
  };
}

/** Sends a command, a query, or the answer to one. */
function makeCall(
  destination: Destination,
  call: Call,
  command: SendCommand,
  context: SessionContext,
  transaction: Transaction | undefined,
): Effect | undefined {
  const { pattern } = destination;
  if (isRequestPattern(pattern)) {
    const message = messageOf(destination, command, context.client);
    if (!transaction) return void context.requests.prepare(pattern, message, call)();
    return void transaction.request(context.requests.prepare(pattern, detached(message), call), sizeOf(message));
  }
  if (!context.responses) throw notAnAnswer();
  const { respond, bytes } = context.responses.prepare(destination, command, call.error);
  if (transaction) return void transaction.request(respond, bytes);
  return { confirmations: [respond()], impact: FailureImpact.message, bytes };
}

function sendTo(named: Destination, command: SendCommand, context: SessionContext, origin?: object): Send {
  const { services, client, temporaries } = context;
  const { replyTo, declares } = command;
  const destination = temporaries.resolve(named);
  const message = messageOf(destination, command, client, origin);
  if (declares || destination.isKept) client.authorizeDeclaring(destination.channel, "configure");
  const send = outgoingOf(
    destination,
    replyTo ? withReplyAddress(message, replyTo, context) : message,
    command,
    services,
  );
  if (destination.pattern === "queues" && (declares || destination.topic))
    declareBySending(context, destination, declares);
  return send;
}

/** Throws if the access policy forbids sending to the destination. */
export function messageOf(
  destination: Destination,
  { metadata, tags, body, isText, sentTo }: SendCommand,
  client: ConnectedClient,
  origin?: object,
): Message {
  if (destination.pattern === "reply") throw notAnAnswer();
  client.authorize("write", destination.pattern, destination);
  const message = { channel: destination.channel, metadata, tags: client.stamped(tags), body, isText, origin };
  if (!sentTo) return message;
  client.authorize("write", "events", sentTo);
  return { ...message, topic: sentTo.channel };
}

function withReplyAddress(message: Message, replyTo: TemporaryReplyTo, context: SessionContext): Message {
  const destination = context.temporaries.resolve(replyTo.destination);
  if (replyTo.subscribes) subscribeToReplies(destination, context);
  const tags: Tags = message.tags.with("reply-to", context.temporaries.addressOf(destination, replyTo.addressPrefix));
  return { ...message, tags };
}

/** Adds as much of the sender's policy as applies to the destination. Throws if the back end cannot honour it. */
export function outgoingOf(
  { pattern: named, channel, isKept, address }: Pick<Destination, "pattern" | "channel"> & Partial<Destination>,
  message: Message,
  { policy }: Pick<SendCommand, "policy">,
  { broker }: SessionServices,
): Send {
  const pattern = named as Send["pattern"];
  if (isKept) void broker.declarations.keep(channel);
  if (address) void broker.declarations.keep(address);
  if (!policy) return { pattern, message, policy };
  const { capabilities, declarations } = broker;
  if (pattern === "queues") {
    requirePolicy(capabilities, policy);
    return { pattern, message, policy };
  }
  const isDelayed = policy.deliverAt !== undefined;
  if (isDelayed) requireFeature(capabilities, "delays on topics");
  const isOnce = policy.eventId !== undefined;
  if (isOnce) requireFeature(capabilities, "de-duplication");
  const waits = isDelayed || isOnce || (pattern === "events" && declarations.countBindings(channel) > 0);
  return { pattern, message, policy: waits ? { ...policy, dedupId: undefined } : undefined };
}
