import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { WebSocketReader } from "../../runtime/node/websocket/reader.ts";
import { OPCODE, webSocketFrame } from "./websocket-client.ts";

const MAX_MESSAGE_BYTES = 100_000;

function cut(bytes: Buffer, cuts: number[]) {
  const edges = [0, ...cuts.map((at) => at % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  return edges.slice(1).map((end, index) => Buffer.from(bytes.subarray(edges[index], end)));
}

function read(frames: Buffer[], cuts: number[]) {
  const reader = new WebSocketReader(MAX_MESSAGE_BYTES);
  const payload = Buffer.concat(cut(Buffer.concat(frames), cuts).map((chunk) => reader.read(chunk)));
  return { payload, closeCode: reader.closeCode, ping: reader.ping && Buffer.from(reader.ping).toString() };
}

test("any messages, in any fragments and split anywhere, give their payloads in order", () => {
  const cuts = fc.array(fc.nat(), { maxLength: 8 });
  const message = fc.record({
    isText: fc.boolean(),
    text: fc.string({ unit: fc.constantFrom("a", "é", "€", "😀", "\0") }),
    padding: fc.constantFrom(0, 0, 110, 125, 126, 65_536),
    fragments: fc.array(fc.nat(40), { maxLength: 3 }),
  });
  fc.assert(
    fc.property(fc.array(message, { minLength: 1, maxLength: 4 }), cuts, (messages, cuts) => {
      const payloads = messages.map(({ isText, text, padding }) =>
        Buffer.concat([Buffer.from(text), Buffer.alloc(padding, isText ? 120 : 255)]),
      );
      const frames = messages.flatMap(({ isText, fragments }, index) =>
        cut(payloads[index], fragments).flatMap((piece, place) => [
          webSocketFrame(
            place > 0 ? OPCODE.continuation : isText ? OPCODE.text : OPCODE.binary,
            piece,
            place === fragments.length,
          ),
          webSocketFrame(OPCODE.ping, `after ${index}`),
        ]),
      );
      const { payload, ...rest } = read(frames, cuts);
      assert.ok(payload.equals(Buffer.concat(payloads)));
      assert.deepEqual(rest, { closeCode: undefined, ping: `after ${messages.length - 1}` });
    }),
    { seed: 6, numRuns: 300 },
  );
});

test("each way to end gives its close code, whole or a byte at a time, and nothing after it counts", () => {
  const { continuation, text, binary, close, ping } = OPCODE;
  const half = Buffer.alloc(MAX_MESSAGE_BYTES / 2 + 1, "-");
  const cases: [string, number, ...Buffer[]][] = [
    ["a close", 4000, webSocketFrame(close, Buffer.of(0x0f, 0xa0, 65))],
    ["a close with no code", 1000, webSocketFrame(close, "")],
    ["half a code", 1002, webSocketFrame(close, Buffer.of(3))],
    ["a code that is never sent", 1002, webSocketFrame(close, Buffer.of(3, 0xed))],
    ["a reason that is not text", 1007, webSocketFrame(close, Buffer.of(3, 0xe8, 255))],
    ["no mask", 1002, Buffer.of(0x81, 0)],
    ["an extension's bit", 1002, webSocketFrame(0x40 | text, "")],
    ["an unknown opcode", 1002, webSocketFrame(3, "")],
    ["an unknown control opcode", 1002, webSocketFrame(11, "")],
    ["a continuation of nothing", 1002, webSocketFrame(continuation, "")],
    ["a message inside another", 1002, webSocketFrame(text, "", false), webSocketFrame(binary, "")],
    ["a ping in fragments", 1002, webSocketFrame(ping, "", false)],
    ["a long ping", 1002, webSocketFrame(ping, "x".repeat(126))],
    ["bad text", 1007, webSocketFrame(text, Buffer.of(45, 45, 45, 255))],
    ["text that ends inside a character", 1007, webSocketFrame(text, Buffer.of(0xc3))],
    ["the same in fragments", 1007, webSocketFrame(text, Buffer.of(0xc3), false), webSocketFrame(continuation, "")],
    ["fragments too large together", 1009, webSocketFrame(binary, half, false), webSocketFrame(continuation, half)],
    ["a length past any number", 1009, Buffer.of(0x82, 0xff, ...Array(12).fill(255))],
  ];
  for (const [what, code, ...frames] of cases) {
    for (const cuts of [[], Array.from({ length: 60 }, (_, at) => at)]) {
      const all = [webSocketFrame(text, "before"), ...frames, webSocketFrame(text, "after")];
      const { payload, closeCode } = read(all, cuts);
      assert.deepEqual([closeCode, payload.toString().match(/[a-z]+/g)], [code, ["before"]], what);
    }
  }
});
