import type { Runtime } from "../../src/server/runtime.ts";
import { collectGarbage } from "../node/garbage.ts";
import { listenTls } from "../node/tls/listener.ts";
import { tlsTerminator } from "../node/tls/terminator.ts";
import { listenWebSocket } from "../node/websocket/listener.ts";
import { afterSockets, listenTcp } from "./tcp.ts";

export const runtime: Runtime = {
  name: `Deno ${Deno.version.deno}`,
  collectGarbage,
  afterSockets,
  tlsTerminator,
  listenTcp,
  listenTls,
  listenWebSocket,
};
