import type { Runtime } from "../../src/server/runtime.ts";
import { listenTls } from "../node/tls/listener.ts";
import { tlsTerminator } from "../node/tls/terminator.ts";
import { listenWebSocket } from "../node/websocket/listener.ts";
import { listenTcp } from "./tcp.ts";

export const runtime: Runtime = {
  name: `Bun ${Bun.version}`,
  collectGarbage: () => void Bun.gc(true),
  tlsTerminator,
  listenTcp,
  listenTls,
  listenWebSocket,
};
