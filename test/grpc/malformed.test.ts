import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { test } from "node:test";
import fc from "fast-check";
import { kubemq } from "../../gen/kubemq_pb.ts";
import { GrpcFrameReader } from "../../src/kubemq/framing.ts";
import { eventually } from "../support/eventually.ts";
import { ClientID, framed, rawConnection, startGrpc } from "./harness.ts";

const EMPTY = new Uint8Array(0);
/** An Event, or a Subscribe with a bad type, from the client "c" on the channel "a". */
const EVENT = Buffer.from("1201631a0161", "hex");

test("each kind of malformed call gets a status that names the cause, and the connection goes on", async (t) => {
  const { server, port } = await startGrpc(t, { maxBodySize: 4_000_000 });
  const { call } = await rawConnection(t, port);
  const cases: [string, Buffer, RegExp, Record<string, string>?][] = [
    ["Nothing", framed(EMPTY), /^Unimplemented .* no such method/],
    ["constructor", framed(EMPTY), /^Unimplemented /],
    ["SendEvent", Buffer.alloc(0), /^InvalidArgument the request message is missing/],
    ["SendEvent", framed(EVENT).subarray(0, 3), /^InvalidArgument .* middle of a message/],
    ["SendEvent", framed(EVENT, 7), /^InvalidArgument .* middle of a message/],
    ["SendEvent", framed(EVENT, EVENT.length, 1), /^Unimplemented compressed/],
    ["SendEvent", framed(EVENT.subarray(0, 5)), /^InvalidArgument not a valid kubemq.Event/],
    ["SendEventsStream", framed(Buffer.from("1a02fffe", "hex")), /^InvalidArgument not a valid kubemq.Event/],
    ["SendEvent", framed(EMPTY, 2 ** 32 - 1), /^ResourceExhausted a message of 4294967295 bytes/],
    ["Ping", framed(EMPTY, 2000), /^ResourceExhausted /],
    [
      "SubscribeToEvents",
      Buffer.concat([framed(Buffer.from("08011201631a0161", "hex")), framed(EMPTY)]),
      /takes one request/,
    ],
    ["SendQueueMessagesBatch", framed(Buffer.alloc(300_000, "1200", "hex")), /^ResourceExhausted .* too many fields/],
    ["SendQueueMessagesBatch", framed(Buffer.alloc(300_000, "1000", "hex")), /^InvalidArgument .* wrong wire type/],
    [
      "QueuesDownstream",
      framed(Buffer.concat([Buffer.from("4a80897a", "hex"), Buffer.alloc(2_000_000)])),
      /too many fields/,
    ],
    ["SendEvent", framed(EVENT), /^InvalidArgument the grpc-timeout/, { "grpc-timeout": "soon" }],
    [
      "SubscribeToEvents",
      framed(Buffer.from("08011201631a0161", "hex")),
      /^DeadlineExceeded /,
      { "grpc-timeout": "5m" },
    ],
    ["SendEvent", framed(EVENT), /^OK$/],
  ];
  for (const [method, body, expected, headers] of cases) {
    const { stream, status } = call(method, headers);
    stream.resume().end(body);
    assert.match(await status, expected);
  }
  for (const headers of [{ ":method": "GET" }, { ":method": "HEAD" }, { "content-type": "application/json" }]) {
    const { stream, responded } = call("Ping", headers);
    stream.resume().end();
    assert.equal((await responded)[":status"], 415);
  }
  await eventually(() => server.budget.bytes === 0);
});

test("random messages to every method never cause an internal error", async (t) => {
  const { port } = await startGrpc(t);
  const { call } = await rawConnection(t, port);
  const tag = (wireType: number) => fc.integer({ min: 1, max: 12 }).map((number) => number * 8 + wireType);
  const field = fc.oneof(
    fc.tuple(tag(0), fc.nat(12)),
    fc.tuple(tag(0)).map(([key]) => [key, ...Array(9).fill(255), 1]),
    fc
      .tuple(tag(2), fc.array(fc.constantFrom(0, 10, 46, 97), { maxLength: 4 }))
      .map(([key, value]) => [key, value.length, ...value]),
  );
  for (const { name } of kubemq.methods) {
    const answers = fc.sample(fc.array(field, { maxLength: 6 }), { seed: 7, numRuns: 25 }).map((fields) => {
      const { stream, status } = call(name, { "grpc-timeout": "50m" });
      stream.resume().end(framed(Buffer.from(fields.flat())));
      return status;
    });
    for (const status of await Promise.all(answers)) assert.doesNotMatch(status, /internal error|no status/, name);
  }
});

test("any split of a stream's bytes gives the same messages", () => {
  const property = fc.property(
    fc.array(fc.uint8Array({ maxLength: 40 })),
    fc.array(fc.integer({ min: 1, max: 60 }), { minLength: 1 }),
    (messages, sizes) => {
      const whole = Buffer.concat(messages.map((message) => framed(message)));
      const reader = new GrpcFrameReader(40);
      const read: Uint8Array[] = [];
      for (let at = 0, turn = 0; at < whole.length; turn++) {
        const size = sizes[turn % sizes.length];
        reader.push(whole.subarray(at, at + size));
        at += size;
        for (let message = reader.next(); message; message = reader.next()) read.push(new Uint8Array(message));
      }
      assert.deepEqual([read, reader.isMidMessage], [messages, false]);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a client that speaks another protocol is dropped, and no other notices", async (t) => {
  const { port, grpc } = await startGrpc(t);
  const stream = grpc.eventsStream();
  await stream.opened;
  const socket = net.connect(port, "127.0.0.1").on("error", () => {});
  socket.resume().write("CONNECT\naccept-version:1.2\nhost:localhost\n\n\0");
  await once(socket, "close").catch(() => {});
  assert.ok((await stream.ask({ ClientID, Channel: "a", Store: true })).Sent);
});
