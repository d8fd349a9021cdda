import { hasWildcard } from "../../broker/channel.ts";
import type { Pattern } from "../../broker/message.ts";
import type { Permission, Principal } from "../gatekeeper.ts";
import type { AuditFields, Auditor, ClientAuditEvent } from "./audit.ts";

export type ClientNames = Pick<AdmittedClient, "id" | "clientId" | "remoteAddress">;

/** A STOMP connection or a gRPC call that has been let in: what it may do, and the audit events that name it. */
export class AdmittedClient {
  /** The id of its connection. */
  readonly id: string;
  readonly clientId: string;
  readonly remoteAddress: string;
  readonly principal: Principal;
  readonly #auditor: Auditor;

  constructor({ id, clientId, remoteAddress }: ClientNames, principal: Principal, auditor: Auditor) {
    this.id = id;
    this.clientId = clientId;
    this.remoteAddress = remoteAddress;
    this.principal = principal;
    this.#auditor = auditor;
  }

  /** For one channel, with no wildcard. Audits nothing, so it can filter what a subscriber gets. */
  may(action: Permission, pattern: Pattern, channel: string): boolean {
    return this.principal.may(action, pattern, channel, this.id);
  }

  /**
   * Decides on something that the client has asked to do, and audits a denial. A subscription with a wildcard passes if
   * the client may read anything in the pattern, so each of its messages must then pass `may`.
   */
  isGranted(action: Permission, pattern: Pattern, channel: string): boolean {
    const isWildcard = action === "read" && hasWildcard(channel);
    if (isWildcard ? this.principal.mayReadSome(pattern) : this.may(action, pattern, channel)) return true;
    this.audit("access.denied", { action, pattern, channel });
    return false;
  }

  audit(event: ClientAuditEvent, fields: AuditFields): void {
    const who = { connection: this.id, client_id: this.clientId, remote_addr: this.remoteAddress };
    this.#auditor.audit(event, { ...who, ...fields });
  }
}
