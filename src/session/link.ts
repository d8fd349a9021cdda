import type { Action, Principal } from "../access/gatekeeper.ts";
import type { BufferAccount } from "../broker/budget.ts";
import { hasWildcard } from "../broker/channel.ts";
import type { Pattern } from "../broker/message.ts";
import type { Version } from "../codec/dialect.ts";
import { quote } from "../codec/frame.ts";
import type { Client, Counters, ForeignFeature, Operation } from "../telemetry/telemetry.ts";
import { SendPlanner } from "./commands/send-plan.ts";
import { Deliveries } from "./deliveries.ts";
import type { Destination } from "./destination.ts";
import { ProtocolError } from "./errors.ts";
import type { Outbox } from "./output/outbox.ts";
import { Serial } from "./output/serial.ts";
import type { Receipts } from "./receipts.ts";
import { Requests } from "./requests.ts";
import type { Services } from "./services.ts";
import { SubscriptionTable } from "./subscriptions/table.ts";

export class Traffic {
  messagesIn = 0;
  messagesOut = 0;
  bytesOut = 0;
  dropped = 0;
  /** Memory held by events that wait for room and by requests in flight. */
  heldBytes = 0;
}

/** What a link needs from its session. */
export interface LinkHost {
  readonly services: Services;
  readonly outbox: Outbox;
  readonly receipts: Receipts;
  readonly account: BufferAccount;
  readonly traffic: Traffic;
  /** No further frame counts. */
  readonly closing: boolean;
  /** Tells the budget what the connection holds now. */
  updateAccount(): void;
  /** Ends the connection with an ERROR. */
  fail(error: unknown, receiptId?: string): void;
  /** Ends it as the client asked. */
  disconnect(): void;
}

/** A connection after its handshake: who the client is, and all that its frames act on. */
export class Link {
  readonly host: LinkHost;
  readonly services: Services;
  readonly outbox: Outbox;
  readonly receipts: Receipts;
  readonly traffic: Traffic;
  readonly counters: Counters;
  readonly version: Version;
  readonly principal: Principal;
  readonly client: Client;
  readonly messageIdPrefix: string;
  /** Keeps step with `traffic.messagesOut`. */
  readonly messageSerial = new Serial();
  readonly subscriptions = new SubscriptionTable();
  readonly sendPlanner = new SendPlanner(this);
  #deliveries: Deliveries | undefined;
  #requests: Requests | undefined;

  constructor(host: LinkHost, version: Version, principal: Principal, client: Client) {
    this.host = host;
    this.services = host.services;
    this.outbox = host.outbox;
    this.receipts = host.receipts;
    this.traffic = host.traffic;
    this.counters = host.services.telemetry.counters;
    this.version = version;
    this.principal = principal;
    this.client = client;
    this.messageIdPrefix = `${client.id}-`;
  }

  // These two are made on first use, since many connections need neither.

  get deliveries(): Deliveries {
    this.#deliveries ??= new Deliveries(this);
    return this.#deliveries;
  }

  get requests(): Requests {
    this.#requests ??= new Requests(this);
    return this.#requests;
  }

  get unsettled(): number {
    return this.#deliveries?.size ?? 0;
  }

  /** Throws unless the policy allows it. */
  authorize(action: Action, pattern: Pattern, { channel, text }: Destination): void {
    const wildcard = action === "read" && hasWildcard(channel);
    if (wildcard ? this.principal.mayReadSome(pattern) : this.principal.may(action, pattern, channel)) return;
    this.services.telemetry.audit("access.denied", { ...this.auditFields(), action, pattern, channel });
    const verb = action === "read" ? "subscribe" : "send";
    throw new ProtocolError("access denied", `The server's policy does not let this client ${verb} to ${quote(text)}.`);
  }

  countError(operation: Operation, { refusal, message }: ProtocolError): void {
    this.counters.operations[operation].error++;
    if (operation !== "send" && operation !== "subscribe") return;
    const event = operation === "send" ? "publish.error" : "subscription.error";
    this.services.telemetry.audit(event, { ...this.auditFields(), error: refusal, detail: message });
  }

  noteForeign(feature: ForeignFeature): void {
    this.services.telemetry.noteForeign(feature, this.client);
  }

  auditFields(): Record<string, string> {
    return { connection: this.client.id, client_id: this.client.clientId, remote_addr: this.client.remoteAddress };
  }

  /** Ends every subscription and puts unsettled deliveries back. */
  close(): void {
    for (const subscription of this.subscriptions.all()) this.subscriptions.remove(subscription);
    this.#deliveries?.close();
  }
}
