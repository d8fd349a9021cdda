// A small KubeMQ with the community server's awkward habits. It shares no code with the gateway or with our own
// service, so that they cannot make the same mistake.
import { once } from "node:events";
import http2 from "node:http2";
import type { TestContext } from "node:test";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import { kubemq } from "../../../gen/kubemq_pb.ts";
import { freePort } from "../ports.ts";
import { cleanUp } from "../server.ts";
import { eventCalls } from "./event-calls.ts";
import { queueCalls } from "./queue-calls.ts";
import { type AwkwardOptions, State } from "./state.ts";

export async function startAwkwardKubemq(t: TestContext, options: AwkwardOptions = {}) {
  const { secondMs = 100, maxMessageBytes = 100 * 1024 * 1024, queuesInfo = true } = options;
  const state = new State(secondMs);
  const handler = connectNodeAdapter({
    acceptCompression: [],
    readMaxBytes: maxMessageBytes,
    writeMaxBytes: maxMessageBytes,
    routes: (router) =>
      router.service(kubemq, {
        ping: () => ({ Host: "awkward" }),
        ...eventCalls(state),
        ...queueCalls(state, queuesInfo),
      }),
  });
  const sessions = new Set<http2.ServerHttp2Session>();
  let server: http2.Http2Server | undefined;
  const port = await freePort();

  async function start() {
    server = http2.createServer({ maxSessionMemory: 512 }, handler);
    server.on("session", (session) => {
      sessions.add(session);
      session.on("close", () => sessions.delete(session));
      session.on("error", () => {});
      session.on("ping", () => state.abuses.push("sent an HTTP/2 ping"));
    });
    await once(server.listen(port, "127.0.0.1"), "listening");
  }

  /** Its data stays for the next `start`. */
  function stop() {
    server?.close();
    server = undefined;
    for (const session of sessions) session.destroy();
    endStreams();
  }

  /** Ends every subscription and downstream stream with the status OK. */
  function endStreams() {
    for (const outlet of state.outlets) outlet.end();
  }

  await start();
  cleanUp(t, stop);
  return Object.assign(state, { address: `127.0.0.1:${port}`, start, stop, endStreams });
}

export type AwkwardKubemq = Awaited<ReturnType<typeof startAwkwardKubemq>>;
