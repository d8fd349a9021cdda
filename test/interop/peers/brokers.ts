// Each real broker, and Stompgate standing in for it.
import assert from "node:assert/strict";
import { after, type TestContext } from "node:test";
import { ACTIVEMQ, ARTEMIS, RABBITMQ, start } from "../../../bench/servers.ts";
import { spawnServer } from "../../support/process.ts";
import { cleanUp, temporaryFolder } from "../../support/server.ts";

export const PEERS = { activemq: ACTIVEMQ, artemis: ARTEMIS, rabbitmq: RABBITMQ };
export type Profile = keyof typeof PEERS;

export interface Ports {
  stomp: number;
  ws: number;
}

/** RabbitMQ's default account. The others take anything. */
export const GUEST = { host: "/", login: "guest", passcode: "guest" };

export async function startPeer(t: TestContext, profile: Profile): Promise<Ports> {
  assert.equal(PEERS[profile].missing, undefined);
  const { target, webSocket, stop } = await start(PEERS[profile]);
  cleanUp(t, stop);
  return { stomp: target.port, ws: webSocket.port };
}

export async function startStandIn(t: TestContext, profile: Profile): Promise<Ports> {
  const env = { STOMPGATE_HOST: "127.0.0.1", STOMPGATE_DATA_DIR: temporaryFolder(t), STOMPGATE_PROFILE: profile };
  return (await spawnServer(t, [], { env })).ports;
}

/** For what must outlive any one test of the calling file. */
export function wholeFile() {
  const endings: (() => unknown)[] = [];
  after(() => Promise.all(endings.map((ending) => ending())), { timeout: 60_000 });
  return { after: (ending: () => unknown) => endings.push(ending) } as unknown as TestContext;
}
