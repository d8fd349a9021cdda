import assert from "node:assert/strict";
import { test } from "node:test";
import { NO_TAGS } from "../../src/broker/tags.ts";
import { QueryCache } from "../../src/kubemq/service/query-cache.ts";
import { FakeClock } from "../support/fake-clock.ts";

const MIB = 1024 * 1024;
const answer = (size: number) => ({
  executed: true,
  error: "",
  metadata: "",
  tags: NO_TAGS,
  body: new Uint8Array(size),
});

test("a full query cache drops its least recently used answers", () => {
  const cache = new QueryCache(new FakeClock());
  const keys = Array.from({ length: 40 }, (_, index) => String(index));
  for (const key of keys) {
    cache.set(key, answer(MIB), 1000);
    cache.get("0");
  }
  assert.deepEqual(
    keys.filter((key) => cache.get(key)),
    ["0", ...keys.slice(10)],
  );
});

test("the query cache bounds empty answers too, and does not keep a huge one", () => {
  const cache = new QueryCache(new FakeClock());
  for (let key = 0; key < 33_000; key++) cache.set(String(key), answer(0), 1000);
  cache.set("huge", answer(5 * MIB), 1000);
  assert.deepEqual(
    ["0", "32999", "huge"].filter((key) => cache.get(key)),
    ["32999"],
  );
});
