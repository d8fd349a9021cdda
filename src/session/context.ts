import type { ConnectionTraffic } from "../broker/management/connections.ts";
import type { Version } from "../codec/dialect.ts";
import type { Recipient } from "../codec/header-lines.ts";
import type { Vocabulary } from "../codec/parser/vocabulary.ts";
import { FrameReader } from "../profiles/reading/reader.ts";
import type { Counters } from "../telemetry/telemetry.ts";
import type { ConnectedClient } from "./client.ts";
import { Transactions } from "./commands/transactions.ts";
import type { SessionMemory } from "./output/memory.ts";
import type { Outbox } from "./output/outbox.ts";
import { type Effect, FailureImpact } from "./receipts.ts";
import { Requests } from "./rpc/requests.ts";
import type { Responses } from "./rpc/responses.ts";
import type { SessionServices } from "./services.ts";
import type { Session } from "./session.ts";
import { Deliveries } from "./subscriptions/queue/deliveries.ts";
import { SubscriptionTable } from "./subscriptions/table.ts";
import { Temporaries } from "./temporaries.ts";

/** The state of a session whose CONNECT has been accepted. Command handlers and subscriptions act on it. */
export class SessionContext implements Recipient {
  readonly session: Session;
  readonly client: ConnectedClient;
  readonly services: SessionServices;
  readonly memory: SessionMemory;
  readonly outbox: Outbox;
  readonly traffic: ConnectionTraffic;
  readonly counters: Counters;
  readonly version: Version;
  readonly vocabulary: Vocabulary;
  readonly takesLineFeeds: boolean;
  /** A message's id is this prefix and the message's number on the connection. */
  readonly idPrefix: string;
  readonly reader: FrameReader;
  readonly subscriptions = new SubscriptionTable();
  readonly deliveries: Deliveries = new Deliveries(this);
  readonly transactions: Transactions = new Transactions(this);
  readonly temporaries: Temporaries = new Temporaries(this);
  readonly requests: Requests = new Requests(this);
  /** Made by the first responder's SUBSCRIBE. Most connections never answer a request. */
  responses: Responses | undefined;
  /** While a postponed frame is handled again: for each queue that was looked up on disk, whether it exists. */
  lookedUp: Map<string, boolean> | undefined;

  constructor(session: Session, client: ConnectedClient, services: SessionServices) {
    this.session = session;
    this.client = client;
    this.services = services;
    this.memory = session.memory;
    this.outbox = session.outbox;
    this.traffic = session.traffic;
    this.counters = services.telemetry.counters;
    this.version = client.version;
    this.vocabulary = services.profile.vocabulary;
    this.takesLineFeeds = services.profile.definition.messages.escapesLineFeeds === true;
    this.idPrefix = `${client.id}-`;
    const { id, version, givenId, identity } = client;
    this.reader = new FrameReader(services.profile, {
      ...{ id, version, givenId, identity },
      mayImpersonate: client.principal.mayImpersonate,
      note: (feature) => services.telemetry.noteForeign(feature, client),
      subscriptionWith: (subscription) => this.subscriptions.withId(subscription).first,
    });
  }

  noteOmitted(): void {
    this.counters.omittedTags++;
    if (this.version === "1.1") this.reader.noteHabit("line feed in a header");
  }

  /** Aborts open transactions, ends the subscriptions, puts unsettled deliveries back and removes temporary queues. */
  close(): Effect {
    this.transactions.abortAll();
    this.deliveries.close();
    const confirmations = this.subscriptions.removeEach(this.subscriptions.all());
    this.responses?.close();
    this.temporaries.close();
    return { confirmations, impact: FailureImpact.putBack };
  }
}
