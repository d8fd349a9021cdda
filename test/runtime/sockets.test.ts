// One suite for every TCP adapter: each runtime runs it on its own.
import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import net from "node:net";
import { type TestContext, test } from "node:test";
import { defer } from "../../src/broker/confirmation.ts";
import type { Connection } from "../../src/session/connection.ts";
import { runtime } from "../support/runtime.ts";
import { cleanUp } from "../support/server.ts";

/** More than the system's socket buffers hold. */
const LARGE = randomBytes(24 * 1024 * 1024);
const digest = (chunks: Uint8Array[]) =>
  chunks.reduce((hash, chunk) => hash.update(chunk), createHash("md5")).digest("hex");

async function pair(t: TestContext) {
  const accepted = defer<Connection>();
  const listener = await runtime.listenTcp({ host: "127.0.0.1", port: 0 }, () => ({
    start: accepted.resolve,
    abandon() {},
  }));
  const peer = net.connect({ host: "127.0.0.1", port: listener.port, allowHalfOpen: true }).on("error", () => {});
  await once(peer, "connect");
  const connection = await accepted.promise;
  cleanUp(t, () => {
    peer.destroy();
    connection.destroy();
    return listener.close();
  });
  return { peer, connection, listener, writer: connection.writable.getWriter() };
}

async function readAll({ readable }: Connection) {
  const chunks: Uint8Array[] = [];
  for await (const chunk of readable) chunks.push(chunk);
  return chunks;
}

async function receiveAll(peer: net.Socket) {
  const chunks: Buffer[] = [];
  await once(peer.on("data", (chunk: Buffer) => chunks.push(chunk)).resume(), "end");
  return chunks;
}

/** Whether `work` is still pending after other sockets have made many round trips. */
async function staysPending(t: TestContext, work: Promise<unknown>) {
  let pending = true;
  work.then(
    () => (pending = false),
    () => (pending = false),
  );
  const { peer, writer } = await pair(t);
  for (let trip = 0; trip < 300; trip++) await Promise.all([once(peer, "data"), writer.write(Uint8Array.of(1))]);
  return pending;
}

test("it names the peer", async (t) => {
  const { peer, connection } = await pair(t);
  assert.deepEqual([connection.transport, connection.remote], ["tcp", { host: "127.0.0.1", port: peer.localPort }]);
});

test("a write waits for a peer that stops reading, then arrives whole, in parts", async (t) => {
  const { peer, writer } = await pair(t);
  peer.pause();
  const written = writer.write(LARGE);
  assert.ok(await staysPending(t, written));
  const received = receiveAll(peer);
  await written;
  await writer.close();
  assert.equal(digest(await received), digest([LARGE]));
});

test("not reading holds the peer back, and kept chunks stay intact", async (t) => {
  const { peer, connection } = await pair(t);
  assert.ok(await staysPending(t, new Promise((resolve) => peer.write(LARGE, resolve))));
  peer.end();
  assert.equal(digest(await readAll(connection)), digest([LARGE]));
});

test("we can still write after the peer half-closes", async (t) => {
  const { peer, connection, writer } = await pair(t);
  const received = receiveAll(peer);
  peer.end("question");
  assert.equal(Buffer.concat(await readAll(connection)).toString(), "question");
  await writer.write(Buffer.from("answer"));
  await writer.close();
  assert.equal(Buffer.concat(await received).toString(), "answer");
});

test("we can still read after our own half-close", async (t) => {
  const { peer, connection, writer } = await pair(t);
  await writer.close();
  await receiveAll(peer);
  peer.end("last words");
  assert.equal(Buffer.concat(await readAll(connection)).toString(), "last words");
});

test("a reset fails a waiting write and ends the input", async (t) => {
  const { peer, connection, writer } = await pair(t);
  const written = writer.write(LARGE);
  // Closing with unread input is a reset.
  await once(peer, "readable");
  peer.destroy();
  await assert.rejects(written);
  assert.deepEqual(await readAll(connection), []);
});

test("destroying fails a waiting write and ends the input", async (t) => {
  const { peer, connection, writer } = await pair(t);
  const written = writer.write(LARGE);
  const input = readAll(connection);
  await once(peer, "readable");
  connection.destroy();
  connection.destroy();
  await assert.rejects(written);
  assert.deepEqual(await input, []);
});

test("what the socket has taken still arrives after we destroy it", async (t) => {
  const { peer, connection, writer } = await pair(t);
  const sent = LARGE.subarray(0, 200_000);
  await writer.write(sent);
  connection.destroy();
  assert.equal(digest(await receiveAll(peer)), digest([sent]));
});

test("a busy port is EADDRINUSE, and a closed listener keeps its connections", async (t) => {
  const { peer, listener, writer } = await pair(t);
  const second = runtime.listenTcp({ host: "127.0.0.1", port: listener.port }, () => assert.fail("nobody connects"));
  await assert.rejects(second, { code: "EADDRINUSE" });
  await listener.close();
  await writer.write(Buffer.from("still here"));
  assert.equal(String((await once(peer, "data"))[0]), "still here");
});
