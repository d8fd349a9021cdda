import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import {
  type DecoderOptions,
  decodeFrames,
  encodeFrame,
  encodeFrames,
  type Frame,
  FrameDecoder,
  FrameError,
} from "../../src/codec/index.ts";

const bytesOf = (text: string) => new TextEncoder().encode(text);
const plain = ({ command, headers, body }: Frame) => ({ command, headers: [...headers], body: [...body] });

function decode(bytes: Uint8Array, cuts: number[] = [], options: DecoderOptions = { version: "1.2" }) {
  const decoder = new FrameDecoder(options);
  const edges = [0, ...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  const frames = edges.slice(1).flatMap((end, index) => decoder.push(bytes.slice(edges[index], end)));
  const { failure } = decoder;
  return { frames: frames.map(plain), failure: failure && [failure.refusal, failure.message, failure.receipt] };
}

const headerText = fc.string({ unit: fc.constantFrom("a", "b", ":", "\\", "\n", "\r", " ", "é", "😀", "\uFEFF", "n") });
const sendFrame = fc.record({
  command: fc.constant("SEND" as const),
  headers: fc.array(fc.tuple(headerText.filter(Boolean), headerText), { maxLength: 5 }).map((pairs) => new Map(pairs)),
  body: fc.uint8Array({ maxLength: 300 }),
});

test("encoded frames decode to themselves, however the bytes are split", () => {
  fc.assert(
    fc.property(fc.array(sendFrame, { maxLength: 5 }), fc.array(fc.nat()), (frames, cuts) => {
      const bytes = Buffer.concat(frames.map((frame) => encodeFrame(frame, "1.2")));
      const expected = frames.map((frame) =>
        plain({ ...frame, headers: new Map([["content-length", `${frame.body.length}`], ...frame.headers]) }),
      );
      assert.deepEqual(decode(new Uint8Array(bytes), cuts), { frames: expected, failure: undefined });
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("any split of any bytes gives the same frames and the same failure", () => {
  const token = fc.constantFrom(
    ...[
      "SEND\n",
      "SEND\r\n",
      "ACK\n",
      "CONNECT\n",
      "\n",
      "\n",
      "\r\n",
      "\r",
      "\0",
      "\0",
      "a:b\n",
      "receipt:r\n",
      "\\",
      "xy",
    ],
    ...[
      "content-length:2\n",
      "content-length:40\n",
      "accept-version:1.1\n",
      "SEND\na:b\n\nxy\0",
      "SEND\na:c\n\n\0",
      "x".repeat(30),
    ],
  );
  const options = { version: "1.2", maxHeadBytes: 48, maxHeaders: 3, maxBodyBytes: 32 } as const;
  fc.assert(
    fc.property(fc.array(token, { maxLength: 20 }), fc.array(fc.nat()), (tokens, cuts) => {
      const bytes = bytesOf(`SEND\na:b\n\nxy\0${tokens.join("")}`);
      const whole = decode(bytes, [], options);
      assert.deepEqual(decode(bytes, cuts, options), whole);
      assert.deepEqual(decode(bytes, [...bytes.keys()], options), whole);
    }),
    { seed: 2, numRuns: 2000 },
  );
});

test("the handshake sets the version for frames in the same chunk", () => {
  const valueAfter = (connect: string) =>
    decode(bytesOf(`${connect}\n\n\0SEND\na:x\\cy\n\n\0`), [], {}).frames[1].headers;
  assert.deepEqual(valueAfter("CONNECT\naccept-version:1.2"), [["a", "x:y"]]);
  assert.deepEqual(valueAfter("CONNECTED\nversion:1.1"), [["a", "x:y"]]);
  assert.deepEqual(valueAfter("CONNECT"), [["a", "x\\cy"]]);
});

test("a head of exactly the limit passes, and one byte more does not", () => {
  const frameWithHead = (length: number) => bytesOf(`SEND\na:${"x".repeat(length - 8)}\n\n\0`);
  assert.equal(decode(frameWithHead(8192)).frames.length, 1);
  assert.equal(decode(frameWithHead(8193)).failure?.[0], "frame too large");
});

test("pieces of mixed sizes join in order", () => {
  const body = Uint8Array.from({ length: 200_000 }, (_, index) => index % 251);
  const bytes = encodeFrame({ command: "SEND", headers: new Map(), body }, "1.2");
  const [frame] = decode(bytes, [40, 41, 600, 30_000, 30_010, 31_000, 100_000, 100_001]).frames;
  assert.ok(Buffer.from(frame.body).equals(body));
});

test("the stream passes a read's frames together, and errors after the good ones", async () => {
  const { readable, writable } = decodeFrames();
  const reader = readable.getReader();
  writable
    .getWriter()
    .write(bytesOf("SEND\n\na\0SEND\n\nb\0BOGUS\n\n\0"))
    .catch(() => {});
  assert.equal((await reader.read()).value?.length, 2);
  await assert.rejects(reader.read(), { name: "FrameError", refusal: "malformed frame" });
});

test("the stream errors when the input ends inside a frame", async () => {
  const { readable, writable } = decodeFrames();
  const writer = writable.getWriter();
  writer
    .write(bytesOf("SEND\n\nhal"))
    .then(() => writer.close())
    .catch(() => {});
  await assert.rejects(readable.pipeTo(new WritableStream()), /middle of a frame/);
});

test("the encoding stream makes one chunk of an array, and a heart-beat of none", async () => {
  const { readable, writable } = encodeFrames("1.1");
  const writer = writable.getWriter();
  const reader = readable.getReader();
  const ack = { command: "ACK", headers: new Map([["id", "a:b"]]), body: new Uint8Array() } as const;
  void writer.write([ack, ack]);
  void writer.write([]);
  assert.deepEqual((await reader.read()).value, bytesOf("ACK\nid:a\\cb\n\n\0".repeat(2)));
  assert.deepEqual((await reader.read()).value, bytesOf("\n"));
});

test("the encoder refuses a header that would break the frame", () => {
  for (const [command, version, value] of [
    ["SEND", "1.0", "a\nb:c"],
    ["CONNECT", "1.2", "a\nb:c"],
    ["SEND", "1.2", "a\0"],
  ] as const) {
    assert.throws(
      () => encodeFrame({ command, headers: new Map([["h", value]]), body: new Uint8Array() }, version),
      FrameError,
    );
  }
});
