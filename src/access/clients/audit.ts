import { AuthenticationError, type Principal } from "../gatekeeper.ts";

export type ClientAuditEvent =
  | "client.connected"
  | "auth.success"
  | "auth.failure"
  | "access.denied"
  | "publish.error"
  | "subscription.error"
  | "rpc.timeout";

export type AuditFields = Readonly<Record<string, string>>;

/** The telemetry's audit trail, which this folder may not import. */
export interface Auditor {
  audit(event: ClientAuditEvent, fields: AuditFields): void;
}

/**
 * Waits for the check of a login, and audits its outcome under the fields that name the `connection`. A renewal checks
 * credentials that this connection has already logged in with, so only its failure is audited.
 */
export async function auditLogin(
  check: Principal | Promise<Principal>,
  auditor: Auditor,
  connection: AuditFields,
  isRenewal = false,
): Promise<Principal> {
  try {
    const principal = await check;
    const { identity } = principal;
    if (identity && !isRenewal) auditor.audit("auth.success", { ...connection, identity });
    return principal;
  } catch (error) {
    // The login that was tried is left out, because people type their password into that field by mistake.
    if (error instanceof AuthenticationError) auditor.audit("auth.failure", { ...connection, reason: error.reason });
    throw error;
  }
}
