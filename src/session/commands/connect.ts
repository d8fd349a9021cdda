import { auditLogin } from "../../access/clients/audit.ts";
import { AuthenticationError, type Principal } from "../../access/gatekeeper.ts";
import { negotiateVersion, type Version } from "../../codec/dialect.ts";
import { type Frame, type Headers, quote } from "../../codec/frame.ts";
import { unpaddedHeaders } from "../../codec/parser/raw-frame.ts";
import type { ConnectedClient } from "../client.ts";
import type { Connection } from "../connection.ts";
import { ProtocolError, refuseTransaction } from "../errors.ts";
import type { Behaviours } from "../profiles.ts";
import type { SessionServices } from "../services.ts";

const MAX_NAME_LENGTH = 256;

/** The terms of a CONNECT. An interval of 0 means no heart-beats that way. */
export interface HandshakeTerms {
  readonly version: Version;
  readonly sendIntervalMs: number;
  readonly receiveIntervalMs: number;
  /** The value of CONNECTED's `heart-beat` header. */
  readonly heartBeat: string;
  readonly headers: Headers;
  /**
   * The CONNECT has neither `accept-version` nor `heart-beat`, like that of PHP's extension. That extension swallows
   * the byte after each NUL, so frames sent to such a client end with an extra line feed.
   */
  readonly bare: boolean;
}

export interface ClientIdentity {
  readonly principal: Principal;
  readonly username: string;
  /** "" when the client has no name. */
  readonly clientId: string;
  readonly givenId: string;
}

export function notConnected(what: string): ProtocolError {
  return new ProtocolError("malformed frame", `The first frame must be CONNECT or STOMP, not ${what}.`);
}

export function negotiate({ command, headers: sent }: Frame, has: Behaviours): HandshakeTerms {
  const offeredIntervalMs = has.heartbeatMs;
  if (command !== "CONNECT" && command !== "STOMP") throw notConnected(command);
  const version = negotiateVersion(sent.get("accept-version"));
  if (!version)
    throw new ProtocolError(
      "version not supported",
      "This server speaks STOMP 1.0, 1.1 and 1.2. Offer one of them in accept-version.",
    );
  const headers = version === "1.0" ? unpaddedHeaders(sent) : sent;
  if (headers.get("transaction") && !has.transactions) throw refuseTransaction(has);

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
  const [sendIntervalMs, receiveIntervalMs] = [agree(Number(wants)), agree(Number(canSend))];
  return {
    version,
    sendIntervalMs,
    receiveIntervalMs,
    heartBeat: has.followsHeartBeats
      ? `${sendIntervalMs},${receiveIntervalMs}`
      : `${offeredIntervalMs},${offeredIntervalMs}`,
    headers,
    bare: !headers.has("accept-version") && !headers.has("heart-beat"),
  };
}

/** Notes, for the compatibility report, what the CONNECT asked for and did not get. */
export function noteForeignTerms(
  { foreignFeatures, telemetry, settings }: SessionServices,
  client: ConnectedClient,
  { headers }: HandshakeTerms,
): void {
  const host = headers.get("host");
  const intervals = (headers.get("heart-beat") ?? "").split(",").map(Number);
  if (intervals.some((ms) => ms > 0 && ms < settings.heartbeatMs))
    foreignFeatures.noteHabit(client, "fast heart-beats");
  if (!foreignFeatures.isAnotherVirtualHost(host)) return;
  client.noteForeign({ kind: "virtual host" });
  telemetry.warn("virtual hosts", client, (host as string).slice(0, MAX_NAME_LENGTH));
}

export async function logIn(
  services: SessionServices,
  connection: Connection,
  sent: Headers,
  { headers }: HandshakeTerms,
  auditFields: Record<string, string>,
  signal: AbortSignal,
): Promise<ClientIdentity> {
  const { gatekeeper, telemetry } = services;
  const login = headers.get("login");
  const { certificate, remote } = connection;
  try {
    const check =
      connection.principal ??
      gatekeeper.authenticate(
        {
          login,
          passcode: headers.get("passcode"),
          padded: { login: sent.get("login") ?? "", password: sent.get("passcode") ?? "" },
          certificate,
          address: remote.host,
        },
        signal,
      );
    const principal = await auditLogin(check, telemetry, auditFields);
    const givenId = headers.get("client-id") ?? "";
    const claimed = (name: string | undefined): string => principal.identity || (name ?? "").slice(0, MAX_NAME_LENGTH);
    return { principal, username: claimed(login), clientId: claimed(givenId), givenId };
  } catch (error) {
    if (!(error instanceof AuthenticationError)) throw error;
    throw new ProtocolError("authentication failed", error.message);
  }
}
