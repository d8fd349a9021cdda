import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { newMonitor } from "./support.ts";

test("a JSON line is one flat object, and a field cannot replace its time, level or message", () => {
  const { monitor, lines } = newMonitor();
  monitor.log.debug("too quiet");
  monitor.log.warn("Hello", { count: 2, absent: undefined, level: "error", ["__proto__"]: "p" });
  assert.deepEqual(lines, [
    '{"time":"2026-01-02T03:04:05.000Z","level":"warn","message":"Hello","count":2,"_level":"error","__proto__":"p"}',
  ]);
});

test("a silent log writes nothing, and the audit trail is still kept", () => {
  const { monitor, lines } = newMonitor({ level: "silent" });
  monitor.log.error("unheard");
  monitor.audit("auth.failure", {});
  assert.deepEqual([lines, monitor.auditTrail.recent().length], [[], 1]);
});

test("a text line quotes only the values that need it, and a long one is cut", () => {
  const { monitor, lines } = newMonitor({ format: "text" });
  monitor.log.info("Hello", { id: "a1", reason: "two words", blank: "", forged: "x level=error" });
  monitor.log.info("Long", { value: "a".repeat(1_000_000) });
  assert.match(lines[0], /^\d\d:\d\d:\d\d INFO {2}Hello id=a1 reason="two words" blank="" forged="x level=error"$/);
  assert.ok(lines[1].length < 2100 && lines[1].endsWith("…"));
});

test("a client's text can neither start a line nor drive the terminal", () => {
  const nasty = fc.constantFrom("\n", "\r", "\x1b[2J", "\x9b", "\x7f", "\0", "\u2028", "\u202e", '"', "\\", " ", "é");
  const property = fc.property(fc.string({ unit: fc.oneof(nasty, fc.string({ unit: "binary" })) }), (value) => {
    const [text, json] = [newMonitor({ format: "text" }), newMonitor({ format: "json" })];
    for (const { monitor, lines } of [text, json]) {
      monitor.log.info("Hello", { value });
      assert.equal(lines.length, 1);
      assert.doesNotMatch(lines[0], /[\p{Cc}\u2028\u2029\u202a-\u202e]/u);
    }
    assert.equal(json.entries()[0].value, value);
  });
  fc.assert(property, { seed: 5, numRuns: 200 });
});

test("the ready line is an aligned block in text", () => {
  const { monitor, lines } = newMonitor({ format: "text" });
  const listeners = { stomp: "tcp://localhost:61613", grpc: undefined, admin: "http://localhost:61680" };
  monitor.log.info("Stompgate is ready", { version: "1.2.3", runtime: "Bun 1.5.0", ...listeners, dataDir: "./data" });
  assert.deepEqual(lines, [
    "",
    "  Stompgate 1.2.3 is ready on Bun 1.5.0",
    "",
    "  STOMP        tcp://localhost:61613",
    "  Dashboard    http://localhost:61680",
    "  Data folder  ./data",
    "",
  ]);
});
