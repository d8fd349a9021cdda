import { AuthenticationError, type Principal } from "../../access/gatekeeper.ts";
import { negotiateVersion, type Version } from "../../codec/dialect.ts";
import { type Frame, type Headers, quote } from "../../codec/frame.ts";
import type { Connection } from "../connection.ts";
import { ProtocolError, refuseTransaction } from "../errors.ts";
import type { Services } from "../services.ts";

const MAX_NAME_LENGTH = 256;

/** The terms of a CONNECT. An interval of 0 means no heart-beats that way. */
export interface Terms {
  readonly version: Version;
  readonly sendIntervalMs: number;
  readonly receiveIntervalMs: number;
  /** PHP's extension, which sends such a bare CONNECT, swallows the byte after each NUL and needs it to be a line end. */
  readonly bare: boolean;
}

export interface Login {
  readonly principal: Principal;
  readonly username: string;
  /** "" when the client has no name. */
  readonly clientId: string;
}

export function notConnected(what: string): ProtocolError {
  return new ProtocolError("malformed frame", `The first frame must be CONNECT or STOMP, not ${what}.`);
}

export function negotiate({ command, headers }: Frame, offeredIntervalMs: number): Terms {
  if (command !== "CONNECT" && command !== "STOMP") throw notConnected(command);
  const version = negotiateVersion(headers.get("accept-version"));
  if (!version)
    throw new ProtocolError(
      "version not supported",
      "This server speaks STOMP 1.0, 1.1 and 1.2. Offer one of them in accept-version.",
    );
  if (headers.get("transaction")) throw refuseTransaction();

  const heartBeat = headers.get("heart-beat") || "0,0";
  const [, canSend, wants] = /^\s*(\d{1,15})\s*,\s*(\d{1,15})\s*$/.exec(heartBeat) ?? [];
  if (wants === undefined) {
    throw new ProtocolError(
      "malformed frame",
      `heart-beat must be two numbers of milliseconds, such as 10000,10000, not ${quote(heartBeat)}.`,
    );
  }
  const agree = (intervalMs: number): number =>
    intervalMs && offeredIntervalMs ? Math.max(intervalMs, offeredIntervalMs) : 0;
  return {
    version,
    sendIntervalMs: agree(Number(wants)),
    receiveIntervalMs: agree(Number(canSend)),
    bare: !headers.has("accept-version") && !headers.has("heart-beat"),
  };
}

export async function logIn(
  services: Services,
  connection: Connection,
  headers: Headers,
  auditFields: Record<string, string>,
  signal: AbortSignal,
): Promise<Login> {
  const { gatekeeper, telemetry } = services;
  const login = headers.get("login");
  const { certificateName, remote } = connection;
  try {
    const principal = await gatekeeper.authenticate(
      {
        login,
        passcode: headers.get("passcode"),
        certificateName,
        address: remote.host,
      },
      signal,
    );
    const { identity } = principal;
    if (gatekeeper.requiresLogin) telemetry.audit("auth.success", { ...auditFields, identity });
    const claimed = (name: string | undefined): string => identity || (name ?? "").slice(0, MAX_NAME_LENGTH);
    return { principal, username: claimed(login), clientId: claimed(headers.get("client-id")) };
  } catch (error) {
    if (!(error instanceof AuthenticationError)) throw error;
    // The login is left out: people type passwords into it.
    telemetry.audit("auth.failure", { ...auditFields, reason: error.reason });
    throw new ProtocolError("authentication failed", error.message);
  }
}
