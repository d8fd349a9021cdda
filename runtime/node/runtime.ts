import type { Runtime } from "../../src/runtime.ts";
import { collectGarbage } from "./garbage.ts";
import { listenTcp } from "./tcp.ts";
import { listenTls } from "./tls.ts";
import { tlsTerminator } from "./tls-terminator.ts";
import { listenWebSocket } from "./websocket.ts";

export const runtime: Runtime = {
  name: `Node ${process.versions.node}`,
  collectGarbage,
  tlsTerminator,
  listenTcp,
  listenTls,
  listenWebSocket,
};
