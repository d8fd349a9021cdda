// Node 20 corrupts its own memory if a stream is reset with any code but CANCEL while its session is being read.
import assert from "node:assert/strict";
import { once } from "node:events";
import http2 from "node:http2";
import type { AddressInfo } from "node:net";
import { type TestContext, test } from "node:test";
import { Code, ConnectError } from "@connectrpc/connect";
import { systemClock } from "../../src/broker/clock.ts";
import { Http2Connection } from "../../src/kubemq/client/link/connection.ts";
import { readEndpoint } from "../../src/kubemq/client/link/endpoint.ts";
import { parseSettings } from "../../src/server/settings.ts";
import { eventually } from "../support/eventually.ts";
import { cleanUp } from "../support/server.ts";

const EMPTY_MESSAGE = Buffer.alloc(5);

async function connectTo(t: TestContext, server: http2.Http2Server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(t, () => server.close());
  const kubemqAddress = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const connection = new Http2Connection(readEndpoint(parseSettings({ kubemqAddress })), systemClock, () => {});
  cleanUp(t, () => connection.destroy("the test is over"));
  return connection;
}

/** Returns as the call's first message is read, which is the dangerous moment. */
async function openCall(t: TestContext) {
  const seen = { resetCodes: [] as number[], closed: false };
  const server = http2.createServer();
  server.on("session", (session) => session.on("error", () => {}).on("close", () => (seen.closed = true)));
  server.on("stream", (stream) => {
    stream.on("error", () => {}).on("close", () => seen.resetCodes.push(stream.rstCode));
    stream.resume().respond({ ":status": 200, "content-type": "application/grpc" });
    stream.write(EMPTY_MESSAGE);
  });
  const connection = await connectTo(t, server);
  const call = connection.open();
  const events = call.client.subscribeToEvents({}, { signal: call.signal })[Symbol.asyncIterator]();
  await events.next();
  return { seen, connection, call, events };
}

test("a call that is given up for any reason is reset with CANCEL", async (t) => {
  const { seen, call, events } = await openCall(t);
  call.cancel(new ConnectError("too slow", Code.DeadlineExceeded));
  await assert.rejects(events.next(), /too slow/);
  await eventually(() => seen.resetCodes.length > 0);
  assert.deepEqual(seen.resetCodes, [http2.constants.NGHTTP2_CANCEL]);
});

test("a connection that is given up resets its calls with CANCEL, makes no more, and closes", async (t) => {
  const { seen, connection, events } = await openCall(t);
  connection.destroy("it is not needed");
  const ping = connection.run(60_000, (client, options) => client.ping({}, options));
  await Promise.all([events.next(), ping].map((ended) => assert.rejects(ended, /it is not needed/)));
  await eventually(() => seen.closed && seen.resetCodes.length > 0);
  assert.deepEqual(seen.resetCodes, [http2.constants.NGHTTP2_CANCEL]);
});

test("a call that the server resets with NO_ERROR before any answer fails at once", async (t) => {
  const server = http2.createServer().on("stream", (stream) => stream.on("error", () => {}).close());
  const connection = await connectTo(t, server);
  const ping = connection.run(600_000, (client, options) => client.ping({}, options));
  await assert.rejects(ping, ({ code }: ConnectError) => code !== Code.DeadlineExceeded);
});
