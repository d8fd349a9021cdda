import { auditLogin } from "../../access/clients/audit.ts";
import { AuthenticationError, type Principal } from "../../access/gatekeeper.ts";
import { shortName } from "../../broker/management/connections.ts";
import type { ConnectCommand } from "../../profiles/commands.ts";
import { ProtocolError } from "../../profiles/refusals.ts";
import type { Connection } from "../connection.ts";
import type { SessionServices } from "../services.ts";

const MAX_NAME_LENGTH = 256;

export interface ClientIdentity {
  readonly principal: Principal;
  readonly username: string;
  /** "" when the client has no name. */
  readonly clientId: string;
}

export async function logIn(
  { gatekeeper, telemetry }: SessionServices,
  { principal: known, certificate, remote }: Connection,
  { login, passcode, padded, authorization, givenId }: ConnectCommand,
  auditFields: Record<string, string>,
  signal: AbortSignal,
): Promise<ClientIdentity> {
  try {
    const credentials = { login, passcode, padded, authorization, certificate, address: remote.host };
    const check = known ?? gatekeeper.authenticate(credentials, signal);
    const principal = await auditLogin(check, telemetry, {
      ...auditFields,
      ...(givenId && { given_id: shortName(givenId) }),
    });
    const claimed = (name: string | undefined): string => principal.identity || (name ?? "").slice(0, MAX_NAME_LENGTH);
    return { principal, username: claimed(login), clientId: claimed(givenId) };
  } catch (error) {
    if (!(error instanceof AuthenticationError)) throw error;
    throw new ProtocolError("authentication failed", error.message);
  }
}
