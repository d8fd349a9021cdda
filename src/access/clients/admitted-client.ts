import { DEFAULT_HOST, hasWildcard } from "../../broker/channel.ts";
import { shortName } from "../../broker/management/connections.ts";
import type { Pattern } from "../../broker/message.ts";
import { shownNameOf } from "../../broker/shown-name.ts";
import type { Permission, Tenant } from "../gatekeeper.ts";
import type { AuditFields, Auditor, ClientAuditEvent } from "./audit.ts";

export type ClientNames = Pick<AdmittedClient, "id" | "clientId" | "remoteAddress">;

/** A STOMP connection or a gRPC call that has been let in: what it may do, and the audit events that name it. */
export class AdmittedClient {
  /** The id of its connection. */
  readonly id: string;
  readonly clientId: string;
  readonly remoteAddress: string;
  /** The `client-id` of its CONNECT, or the first ClientID that a request of its call gave, or "". */
  givenId = "";
  readonly principal: Tenant;
  readonly #auditor: Auditor;

  constructor({ id, clientId, remoteAddress }: ClientNames, principal: Tenant, auditor: Auditor) {
    this.id = id;
    this.clientId = clientId;
    this.remoteAddress = remoteAddress;
    this.principal = principal;
    this.#auditor = auditor;
  }

  get vhost(): string {
    return this.principal.host;
  }

  /** For one channel, with no wildcard. Audits nothing, so it can filter what a subscriber gets. */
  may(action: Permission, pattern: Pattern, channel: string): boolean {
    const { principal } = this;
    if (!principal.mayName(channel) || principal.permissions()?.lackFor(action, pattern, channel)) return false;
    return principal.may(action, pattern, channel, this.id);
  }

  /**
   * Decides on something that the client has asked to do. Returns why it is denied, if it is, and audits that. A
   * subscription with a wildcard passes if the policy lets the client read anything in the pattern, so each of its
   * messages must then pass `may`.
   */
  denialOf(action: Permission, pattern: Pattern, channel: string): string | undefined {
    const { principal } = this;
    const permissions = principal.permissions();
    const isRead = action === "read";
    const lack =
      permissions?.lackFor(action, pattern, channel) ??
      (isRead && pattern === "events" ? permissions?.lackOnKey(action, channel) : undefined);
    const isAllowed =
      isRead && hasWildcard(channel)
        ? principal.mayReadSome(pattern)
        : principal.may(action, pattern, channel, this.id);
    if (isAllowed && !lack && principal.mayName(channel)) return undefined;
    this.audit("access.denied", { action, pattern, channel: shownNameOf(channel) });
    if (lack) return `its permissions lack ${lack}`;
    return `the server's policy forbids it${isRead ? ", or it belongs to another client" : ""}`;
  }

  audit(event: ClientAuditEvent, fields: AuditFields): void {
    const { vhost, givenId } = this;
    const who = { connection: this.id, client_id: this.clientId, remote_addr: this.remoteAddress };
    const where = { ...(givenId && { given_id: shortName(givenId) }), ...(vhost !== DEFAULT_HOST && { vhost }) };
    this.#auditor.audit(event, { ...who, ...where, ...fields });
  }
}
