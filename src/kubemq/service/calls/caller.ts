import { AdmittedClient } from "../../../access/clients/admitted-client.ts";
import type { AuditFields, ClientAuditEvent } from "../../../access/clients/audit.ts";
import type { Permission, Tenant } from "../../../access/gatekeeper.ts";
import { prefixOfHost } from "../../../broker/channel.ts";
import { shortName } from "../../../broker/management/connections.ts";
import type { Pattern } from "../../../broker/message.ts";
import { stamperFor, Tags } from "../../../broker/tags.ts";
import { kubemqError, refusalOf } from "../errors.ts";
import type { Reporter, ServiceOptions } from "../options.ts";
import type { GrpcPeer } from "../peer.ts";
import type { SubscriptionRow } from "../traffic.ts";

/** Who is making a call, as proven by a login. The ClientID inside a message is only a label. */
export class Caller extends AdmittedClient {
  readonly #peer: GrpcPeer;
  readonly #reporter: Reporter;
  readonly #stamp: (tags: Tags) => Tags;

  constructor(principal: Tenant, peer: GrpcPeer, remoteAddress: string, { reporter, settings }: ServiceOptions) {
    super({ id: peer.id, clientId: principal.identity || peer.id, remoteAddress }, principal, reporter);
    this.#peer = peer;
    peer.identity ||= principal.identity;
    peer.host = principal.host;
    this.#reporter = reporter;
    this.#stamp = stamperFor(settings.stampUser ? principal.identity : "");
  }

  /** Tells this caller's transactions and cached answers from those of other identities and other virtual hosts. */
  get scope(): string {
    return JSON.stringify([this.principal.host, this.principal.identity]);
  }

  /** Adds a subscription to those that an operator sees. */
  list(pattern: Pattern, channel: string): SubscriptionRow {
    return this.#peer.traffic.list(pattern, prefixOfHost(this.principal.host) + channel);
  }

  /** Notes a request's ClientID. Throws if it is empty, as KubeMQ does. */
  goesBy(clientId: string): void {
    if (clientId === "") throw kubemqError(101);
    this.givenId ||= shortName(clientId);
    this.#peer.givenId ||= this.givenId;
  }

  /** The tags for a message from this caller. Any `stompgate-user` among them is the server's, never the caller's. */
  tagsOf(sent: Readonly<Record<string, string>>): Tags {
    return this.#stamp(Tags.from(sent));
  }

  /** Throws unless the policy allows the action. */
  require(action: Permission, pattern: Pattern, channel: string): void {
    if (this.denialOf(action, pattern, channel)) throw kubemqError(412);
  }

  /** Counts a refused send. Audits that or a refused subscription, unless the policy refused it: `require` has audited that already. */
  auditRefusal(event: "publish.error" | "subscription.error", pattern: Pattern, channel: string, error: unknown): void {
    const reason = refusalOf(error)?.rawMessage;
    if (event === "publish.error") this.#reporter.counters.grpc.refused++;
    if (reason && !reason.startsWith("Error 412")) this.audit(event, { pattern, channel, error: reason });
  }

  override audit(event: ClientAuditEvent, fields: AuditFields): void {
    super.audit(event, { transport: "grpc", ...fields });
  }

  noteDroppedEvent(row: SubscriptionRow): void {
    const { id, givenId, remoteAddress, vhost } = this;
    const clientId = this.principal.identity || this.givenId;
    row.dropped++;
    this.#peer.traffic.dropped++;
    this.#reporter.counters.droppedEvents++;
    this.#reporter.warn("losing events", { id, clientId, givenId, remoteAddress, vhost }, row.channel);
  }
}
