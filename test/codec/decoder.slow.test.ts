import assert from "node:assert/strict";
import { test } from "node:test";
import { FrameDecoder } from "../../src/codec/index.ts";

const bytesOf = (text: string) => new TextEncoder().encode(text);

test("a declared length reserves nothing, and a 100 MiB body in 1 KiB pieces is copied at most twice", (t) => {
  const size = 100 * 1024 * 1024;
  const piece = new Uint8Array(1024).fill(7);
  const { set } = Uint8Array.prototype;
  let copied = 0;
  Uint8Array.prototype.set = function (source, offset) {
    copied += source.length;
    set.call(this, source, offset);
  };
  t.after(() => Reflect.deleteProperty(Uint8Array.prototype, "set"));
  for (const head of [`SEND\ncontent-length:${size}\n\n`, "SEND\n\n"]) {
    const decoder = new FrameDecoder();
    decoder.push(bytesOf(head));
    assert.equal(decoder.bufferedBytes, 0);
    copied = 0;
    for (let sent = 0; sent < size; sent += piece.length) decoder.push(piece);
    const [{ body }] = decoder.push(Uint8Array.of(0));
    assert.deepEqual([body.length, body[0], body[size - 1], decoder.bufferedBytes], [size, 7, 7, 0]);
    assert.ok(copied >= size && copied <= 2 * size, `${copied} bytes were copied`);
  }
});
