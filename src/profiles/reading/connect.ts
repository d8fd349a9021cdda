import { negotiateVersion } from "../../codec/dialect.ts";
import type { Header } from "../../codec/encoder.ts";
import { quote } from "../../codec/frame.ts";
import type { ConnectCommand } from "../commands.ts";
import type { Feature } from "../features.ts";
import { ProtocolError } from "../refusals.ts";
import { Draft } from "./draft.ts";

export function notConnected(what: string): ProtocolError {
  return new ProtocolError("malformed frame", `The first frame must be CONNECT or STOMP, not ${what}.`);
}

export class ConnectDraft extends Draft {
  readonly connected = new Map<string, string>();
  /** For the compatibility report, which can list them once the client has a name. */
  readonly features: Feature[] = [];
  receipt = this.frame.headers.get("receipt");

  protected get section(): "CONNECT" {
    return "CONNECT";
  }

  note(feature: Feature): void {
    this.features.push(feature);
  }

  read(serverVersion: string): ConnectCommand {
    const { definition, settings, table, listings } = this.profile;
    const { command, headers: sent } = this.frame;
    if (command !== "CONNECT" && command !== "STOMP") throw notConnected(command);
    const version = negotiateVersion(sent.get("accept-version"));
    if (!version)
      throw new ProtocolError(
        "version not supported",
        "This server speaks STOMP 1.0, 1.1 and 1.2. Offer one of them in accept-version.",
      );
    const get = (name: string): string | undefined => this.frame.trimmed(name, version);
    this.receipt = get("receipt");
    this.screenHeaders();

    const asked = intervalsIn(get("heart-beat") || "0,0");
    const offeredMs = settings.heartbeatMs;
    const [receiveIntervalMs = 0, sendIntervalMs = 0] = asked.map((ms) =>
      ms && offeredMs ? Math.max(ms, offeredMs) : 0,
    );
    const fast = listings.habit.get("fast heart-beats");
    if (fast?.isOff && asked.some((ms) => ms > 0 && ms < offeredMs)) this.note(fast);
    const stated = definition.followsHeartBeats ? [sendIntervalMs, receiveIntervalMs] : [offeredMs, offeredMs];
    this.connected.set("server", `stompgate/${serverVersion}${definition.product ? ` (${definition.product})` : ""}`);
    this.connected.set("heart-beat", stated.join());
    this.applyRows(table.CONNECT);

    return {
      version,
      sendIntervalMs,
      receiveIntervalMs,
      login: get("login"),
      passcode: get("passcode"),
      authorization: get([...sent.keys()].find((name) => /^authorization$/i.test(name)) ?? "Authorization"),
      padded: { login: sent.get("login") ?? "", password: sent.get("passcode") ?? "" },
      givenId: get("client-id") ?? "",
      host: get("host") ?? "",
      connected: [...this.connected] as Header[],
      receipt: this.receipt,
      // That is how PHP's extension connects.
      endsFramesWithLf: !sent.has("accept-version") && !sent.has("heart-beat"),
    };
  }
}

/** How often the client can send a heart-beat, and how often it wants one. */
function intervalsIn(heartBeat: string): number[] {
  const match = /^\s*(\d{1,15})\s*,\s*(\d{1,15})\s*$/.exec(heartBeat);
  if (match) return match.slice(1).map(Number);
  throw new ProtocolError(
    "malformed frame",
    `heart-beat must be two numbers of milliseconds, such as 10000,10000, not ${quote(heartBeat)}.`,
  );
}
