import type { Runtime } from "../../src/server/runtime.ts";
import { collectGarbage } from "./garbage.ts";
import { listenTcp } from "./tcp.ts";
import { listenTls } from "./tls/listener.ts";
import { tlsTerminator } from "./tls/terminator.ts";
import { listenWebSocket } from "./websocket/listener.ts";

export const runtime: Runtime = {
  name: `Node ${process.versions.node}`,
  collectGarbage,
  tlsTerminator,
  listenTcp,
  listenTls,
  listenWebSocket,
};
