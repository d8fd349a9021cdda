import assert from "node:assert/strict";
import { constants } from "node:http2";
import net from "node:net";
import { test } from "node:test";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import {
  EventReceiveSchema,
  EventSchema,
  ReceiveQueueMessagesRequestSchema,
  Subscribe_EventsStoreType as Start,
  SubscribeSchema,
  Subscribe_SubscribeType as Type,
} from "../../gen/kubemq_pb.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { cleanUp, temporaryFolder } from "../support/server.ts";
import { ClientID, framed, grpcClient, rawConnection, refused, startGrpc, text } from "./harness.ts";

const MIB = 1024 * 1024;
const encoded = (schema, fields) => framed(toBinary(schema, create(schema, { ClientID, Channel: "a", ...fields })));

/** Subscribes, and then reads nothing until told to. */
async function stalledSubscriber(t, port: number, fields: object) {
  const subscriber = (await rawConnection(t, port)).call("SubscribeToEvents");
  subscriber.stream.pause().end(encoded(SubscribeSchema, fields));
  await subscriber.responded;
  return subscriber;
}

async function silentSocket(t, port: number) {
  const socket = net.connect(port, "127.0.0.1").on("error", () => {});
  cleanUp(t, () => socket.destroy());
  const closed = new Promise((resolve) => socket.on("close", resolve));
  await new Promise((resolve) => socket.resume().on("connect", resolve));
  return { socket, closed };
}

test("a subscriber that never reads loses events past 16 MiB, and holds up nobody", async (t) => {
  const { server, port, grpc } = await startGrpc(t);
  const stalled = await stalledSubscriber(t, port, { SubscribeTypeData: Type.Events });
  const reader = await grpc.events({ SubscribeTypeData: Type.Events, Channel: "a" });
  const stomp = await server.connect();
  for (let count = 0; count < 24; count++) {
    await stomp.send("/topic/a", Buffer.alloc(MIB));
    assert.equal((await reader.next()).Body.length, MIB);
  }
  assert.ok(server.monitor.counters.droppedEvents >= 4, `${server.monitor.counters.droppedEvents} dropped`);
  assert.ok(server.budget.bytes > 15 * MIB && server.budget.bytes < 19 * MIB, `${server.budget.bytes} buffered`);
  stalled.stream.close(8);
  await eventually(() => server.budget.bytes < MIB);
});

test("a store subscription is paced by its reader, with no gap", async (t) => {
  const { server, port, grpc } = await startGrpc(t);
  const stalled = await stalledSubscriber(t, port, {
    SubscribeTypeData: Type.EventsStore,
    EventsStoreTypeData: Start.StartFromFirst,
  });
  const writer = grpc.eventsStream();
  for (let count = 0; count < 200; count++)
    writer.send({ ClientID, Channel: "a", Store: true, Body: new Uint8Array(50_000) });
  await writer.take(200);
  assert.ok(server.budget.bytes < 2 * MIB, `${server.budget.bytes} buffered`);

  const sequences: number[] = [];
  let unread = Buffer.alloc(0);
  for await (const chunk of stalled.stream) {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= 5 && unread.length >= 5 + unread.readUInt32BE(1)) {
      const end = 5 + unread.readUInt32BE(1);
      sequences.push(Number(fromBinary(EventReceiveSchema, unread.subarray(5, end)).Sequence));
      unread = unread.subarray(end);
    }
    if (sequences.length >= 200) break;
  }
  assert.deepEqual(
    sequences,
    Array.from({ length: 200 }, (_, index) => index + 1),
  );
});

test("a pull whose reply the client never takes loses nothing", async (t) => {
  const { server, port, grpc } = await startGrpc(t);
  await grpc.enqueue("a", ["x".repeat(3 * MIB)]);
  const { stream, responded } = (await rawConnection(t, port)).call("ReceiveQueueMessages");
  stream.pause().end(encoded(ReceiveQueueMessagesRequestSchema, { MaxNumberOfMessages: 1 }));
  await responded;
  assert.ok(server.budget.bytes > 3 * MIB);
  stream.close(8);
  assert.equal((await grpc.pull("a")).Messages[0].Body.length, 3 * MIB);
});

test("a client that sends but never reads the results is slowed down", async (t) => {
  const { server, port, grpc } = await startGrpc(t);
  const { stream, status } = (await rawConnection(t, port)).call("SendEventsStream");
  const refusal = encoded(EventSchema, { EventID: "x".repeat(50_000), Channel: "" });
  stream.pause().end(Buffer.concat(Array(200).fill(refusal)));
  await eventually(() => server.budget.bytes > 3 * MIB);
  for (let count = 0; count < 20; count++) await grpc.ping({});
  assert.ok(server.budget.bytes < 4 * MIB, `${server.budget.bytes} buffered`);
  stream.resume();
  assert.equal(await status, "OK");
  assert.equal(server.monitor.auditTrail.total("publish.error"), 200);
});

test("a partly sent message counts by what has arrived, and is dropped after 30 s without progress", async (t) => {
  const clock = new FakeClock();
  const { server, port } = await startGrpc(t, {}, { clock });
  const { stream, status } = (await rawConnection(t, port)).call("SendEvent");
  for (const [piece, total] of [
    [framed(Buffer.alloc(MIB), 100 * MIB), MIB],
    [Buffer.alloc(MIB), 2 * MIB],
  ] as const) {
    stream.resume().write(piece);
    await eventually(() => server.budget.bytes >= total);
    assert.ok(server.budget.bytes < total * 1.1);
    clock.advance(20_000);
  }
  assert.ok(server.budget.bytes >= 2 * MIB);
  await eventually(() => {
    clock.advance(10_000);
    return server.budget.bytes < MIB;
  });
  assert.match(await status, /^DeadlineExceeded .* no progress for 30 s/);
});

test("at the buffer budget the connection that holds most is closed, and the others go on", async (t) => {
  const { server, port, grpc } = await startGrpc(t, { maxBufferedBytes: 4 * MIB });
  const innocent = await grpc.events({ SubscribeTypeData: Type.Events, Channel: "a" });
  const { call } = await rawConnection(t, port);
  const hogs = Array.from({ length: 10 }, () => call("SendEvent"));
  for (const { stream } of hogs) stream.resume().write(framed(Buffer.alloc(MIB / 2), 100 * MIB));
  assert.match(await hogs[0].status, /^ResourceExhausted limit exceeded/);
  assert.ok(server.budget.bytes < MIB);
  await grpc.sendEvent({ ClientID, Channel: "a", Metadata: "still here" });
  assert.equal((await innocent.next()).Metadata, "still here");
});

test("connections are capped from accept, and an unfinished handshake is dropped after 30 s", async (t) => {
  const clock = new FakeClock();
  const { port, grpc } = await startGrpc(t, { maxConnections: 2 }, { clock });
  const stream = grpc.eventsStream();
  await stream.opened;
  const silent = await silentSocket(t, port);
  await (await silentSocket(t, port)).closed;
  clock.advance(29_999);
  await grpc.ping({});
  assert.equal(silent.socket.destroyed, false);
  clock.advance(1);
  await silent.closed;
  assert.ok((await stream.ask({ ClientID, Channel: "a", Store: true })).Sent);
  assert.notEqual((await grpcClient(t, port).ping({})).Host, "");
});

test("closing ends every kind of stream with UNAVAILABLE, gives messages back and waits for no one", async (t) => {
  const dataDir = temporaryFolder(t);
  const { server, port, grpc } = await startGrpc(t, { dataDir });
  await grpc.enqueue("q", ["a", "b"], { MaxReceiveCount: 1 });
  const [downstream, single] = [grpc.downstream(), grpc.single()];
  await downstream.get("q", { MaxItems: 1 });
  await single.ask({ ClientID, Channel: "q", StreamRequestTypeData: 1 });
  const responder = await grpc.requests({ SubscribeTypeData: Type.Commands, Channel: "c" });
  const asked = grpc.sendRequest({ ClientID, RequestTypeData: 1, Channel: "c", Timeout: 60_000 });
  await responder.next();
  const waiting = [asked, grpc.pull("idle"), downstream.get("idle"), single.next(), responder.next()];
  const ended = Promise.all(waiting.map((call) => refused(call, Code.Unavailable, 409)));
  await eventually(async () => (await grpc.queue("idle")).consumers === 2);
  await stalledSubscriber(t, port, { SubscribeTypeData: Type.Events });
  await grpc.sendEvent({ ClientID, Channel: "a", Body: new Uint8Array(2 * MIB) });
  const silent = await silentSocket(t, port);

  await server.close();
  await Promise.all([ended, silent.closed]);
  assert.equal(server.budget.bytes, 0);
  const { Messages } = await (await startGrpc(t, { dataDir })).grpc.pull("q");
  assert.deepEqual(Messages.map(text), ["a", "b"]);
});

test("events that wait for their turn are published although their stream is cancelled", async (t) => {
  const clock = new FakeClock();
  const { server, port } = await startGrpc(t, {}, { clock });
  const reader = await server.connect();
  await reader.subscribe("/topic/a");
  const { stream, responded } = (await rawConnection(t, port)).call("SendEventsStream");
  await responded;
  // Each event now takes a whole turn.
  server.broker.subscribeToEvents("a", "", { deliver: () => clock.advance(10) ?? true, fail: assert.fail });
  stream.write(Buffer.concat(Array(200).fill(encoded(EventSchema, { Body: new Uint8Array(10) }))));
  await reader.message();
  stream.close(constants.NGHTTP2_CANCEL);
  assert.equal((await reader.messages(199)).length, 199);
});

test("queries that wait for a responder take nothing from the producers' share", async (t) => {
  const { server, grpc } = await startGrpc(t);
  const { limit } = server.budget.unconfirmed;
  const query = { ClientID, RequestTypeData: 2, Channel: "nobody", Timeout: 60_000, Body: new Uint8Array(20_000) };
  for (let count = 0; count < 10; count++) grpc.sendRequest(query).catch(() => {});
  await eventually(() => server.budget.bytes > 10 * 20_000);
  assert.equal(server.budget.unconfirmed.limit, limit);
});
