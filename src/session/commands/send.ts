import type { Confirmation } from "../../broker/confirmation.ts";
import { BrokerError } from "../../broker/errors.ts";
import { type Message, sizeOf } from "../../broker/message.ts";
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
  const { broker, settings } = services;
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
  const schedule = pattern === "queues" ? scheduleHeadersIn(watched, settings.foreignHeaders) : NO_NAMES;
  noteForeignInSend(client, destination, frame, watched, schedule);

  const origin = pattern === "events" && frame.find("receipt") ? new PendingReceipt(client) : undefined;
  const message: Message = { channel, metadata: frame.value(METADATA_HEADER) ?? "", tags, body: frame.body, origin };
  let confirmation: Confirmation;
  if (isRequest) requests.start(pattern, message, frame.headers);
  else if (pattern === "events") confirmation = broker.publishEvent(message);
  else if (pattern === "store") confirmation = broker.storeEvent(message);
  else confirmation = enqueue(services, message, frame, schedule);

  const afterReceipt = origin?.waiting.length ? () => origin.written() : undefined;
  if (!confirmation && !afterReceipt) return undefined;
  // The back end encodes a copy of it.
  return { confirmations: [confirmation], stake: Stake.message, bytes: 2 * sizeOf(message), afterReceipt };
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
  { broker, clock }: Services,
  message: Message,
  frame: RawFrame,
  schedule: readonly string[],
): Promise<void> {
  if (schedule.length === 0) return broker.enqueue(message);
  try {
    return broker.enqueue(message, policyFrom({ get: (name) => frame.value(name) }, schedule, clock.now()));
  } catch (error) {
    if (!(error instanceof BrokerError) || error.failure !== "delay too long") throw error;
    throw new ProtocolError("invalid header", `Cannot honour ${schedule.join(" and ")}: ${error.message}`);
  }
}
