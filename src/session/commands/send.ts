import type { Confirmation } from "../../broker/confirmation.ts";
import { BrokerError } from "../../broker/errors.ts";
import { type Message, sizeOf } from "../../broker/message.ts";
import { DEDUP_ID, GROUP, orderingOf, PRIORITY } from "../../broker/queue-tags.ts";
import { NO_NAMES, type RawFrame } from "../../codec/raw-frame.ts";
import type { ConnectedClient } from "../client.ts";
import { type Destination, parseDestination } from "../destination.ts";
import { ProtocolError } from "../errors.ts";
import { noteForeignInSend } from "../foreign-features.ts";
import { type Effect, Stake } from "../receipts.ts";
import type { Requests } from "../requests.ts";
import { policyFrom, scheduleHeadersIn } from "../schedule.ts";
import type { Services } from "../services.ts";
import { PendingReceipt } from "../subscriptions/events.ts";
import { METADATA_HEADER, tagsOf } from "../tags.ts";

export interface SendScope {
  readonly services: Services;
  readonly client: ConnectedClient;
  readonly requests: Requests;
}

export function send(frame: RawFrame, { services, client, requests }: SendScope): Effect | undefined {
  const { broker } = services;
  const destination = frame.recall("destination", services.routes) ?? learnRoute(frame, services, client);
  const { pattern, channel } = destination;
  if (pattern === "reply") {
    throw new ProtocolError(
      "invalid destination",
      "Nothing can be sent to /reply/: responders answer through KubeMQ's gRPC service.",
    );
  }
  const isRequest = pattern === "commands" || pattern === "queries";
  const tags = tagsOf(frame, isRequest);
  client.authorize("write", pattern, destination);

  const watched = frame.watchedNames(services.headerNames);
  const origin = pattern === "events" && frame.find("receipt") ? new PendingReceipt(client) : undefined;
  const message: Message = { channel, metadata: frame.value(METADATA_HEADER) ?? "", tags, body: frame.body, origin };
  if (pattern === "queues") return enqueue(services, client, destination, message, frame, watched);

  if (frame.find(DEDUP_ID)) {
    throw new ProtocolError("not supported", `Only a queue de-duplicates. Remove ${DEDUP_ID}, or send to /queue/.`);
  }
  noteForeignInSend(client, destination, frame, watched, NO_NAMES);
  const holdsBack = pattern === "store" && broker.holdsBack(pattern, message);
  let confirmation: Confirmation;
  if (isRequest) requests.start(pattern, message, frame.headers);
  else if (pattern === "events") confirmation = broker.publishEvent(message);
  else confirmation = broker.storeEvent(message);

  const afterReceipt = origin?.waiting.length ? () => origin.written() : undefined;
  if (!confirmation && !afterReceipt) return undefined;
  return { confirmations: [confirmation], stake: Stake.message, bytes: heldBytes(message), afterReceipt, holdsBack };
}

/** The back end encodes a copy of it. */
function heldBytes(message: Message): number {
  return 2 * sizeOf(message);
}

function learnRoute(frame: RawFrame, { routes, settings }: Services, client: ConnectedClient): Destination {
  const destination = parseDestination(frame.value("destination"), {
    defaultPattern: settings.defaultPattern,
    subscribing: false,
    noteForeign: (feature) => client.noteForeign(feature),
  });
  frame.remember("destination", routes, destination);
  return destination;
}

function enqueue(
  { broker, clock, settings }: Services,
  client: ConnectedClient,
  destination: Destination,
  message: Message,
  frame: RawFrame,
  watched: readonly string[],
): Effect {
  const queue = broker.queueRules.of(message.channel);
  const headers = { get: (name: string) => frame.value(name) };
  const schedule = scheduleHeadersIn(watched, settings.foreignHeaders);
  const ordering = watched.length > 0 || frame.find(DEDUP_ID) ? orderingOf(headers.get, queue) : undefined;
  const honoured = ordering ? [...schedule, PRIORITY, GROUP, ...(queue.priority ? ["priority"] : [])] : schedule;
  noteForeignInSend(client, destination, frame, watched, honoured);
  const policy = schedule.length === 0 ? ordering : { ...ordering, ...policyFrom(headers, schedule, clock.now()) };
  try {
    const holdsBack = broker.holdsBack("queues", message);
    return {
      confirmations: [broker.enqueue(message, policy)],
      stake: Stake.message,
      bytes: heldBytes(message),
      holdsBack,
    };
  } catch (error) {
    if (!(error instanceof BrokerError) || error.failure !== "delay too long") throw error;
    throw new ProtocolError("invalid header", `Cannot honour ${schedule.join(" and ")}: ${error.message}`);
  }
}
