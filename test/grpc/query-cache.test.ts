import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { NO_TAGS } from "../../src/broker/tags.ts";
import { QueryCache } from "../../src/kubemq/service/rpcs/query-cache.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { startResponder } from "../support/responder.ts";
import { ClientID, startGrpc } from "./harness.ts";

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
    cache.get("0", 1000);
  }
  assert.deepEqual(
    keys.filter((key) => cache.get(key, 1000)),
    ["0", ...keys.slice(10)],
  );
});

test("the query cache bounds empty answers too, and does not keep a huge one", () => {
  const cache = new QueryCache(new FakeClock());
  for (let key = 0; key < 33_000; key++) cache.set(String(key), answer(0), 1000);
  cache.set("huge", answer(5 * MIB), 1000);
  assert.deepEqual(
    ["0", "32999", "huge"].filter((key) => cache.get(key, 1000)),
    ["32999"],
  );
});

async function startCaching(t: TestContext) {
  const clock = new FakeClock();
  const { port, grpc } = await startGrpc(t, {}, { clock });
  await startResponder(t, `127.0.0.1:${port}`, "queries", "ask", () => ({ executed: true, body: "answer" }));
  const query = { RequestTypeData: 2, ClientID, Channel: "ask", Timeout: 20_000 };
  const hits = async (CacheKey: string, CacheTTL: number, userAgent = "test") =>
    (await grpc.sendRequest({ ...query, CacheKey, CacheTTL }, { headers: { "user-agent": userAgent } })).CacheHit;
  return { clock, hits };
}

test("no SDK gets a cached answer older than it asked for, whichever unit it sends", async (t) => {
  const { clock, hits } = await startCaching(t);
  for (const [sdk, userAgent, sent, lifeMs] of [
    ["Go 1, a minute", "grpc-go/1.43.0", 60_000, 60_000],
    ["Go 1 on a new gRPC, half a second", "grpc-go/1.82.1", 500, 500],
    ["Java 1, half a second", "grpc-java-netty/1.18.0", 500, 500],
    ["Java 3, a second", "grpc-java-netty/1.75.0", 1000, 1000],
    ["C# 1, half a second", "grpc-csharp/2.46.6 grpc-c/24.0.0 (linux; chttp2)", 500, 500],
    ["C# 3, a minute", "grpc-dotnet/2.71.0 (.NET 8.0.0)", 60, 60_000],
    ["Python 1, half a second", "grpc-python/1.27.1 grpc-c/9.0.0 (linux; chttp2)", 500, 500],
    ["Python 3, a second", "grpc-python/1.71.2 grpc-c/46.0.0 (linux; chttp2)", 1000, 1000],
    ["Python 4, 999 seconds", "grpc-python-asyncio/1.71.2 grpc-c/46.0.0 (linux; chttp2)", 999, 999_000],
    ["JavaScript 3, a minute", "grpc-node-js/1.14.0", 60, 60_000],
  ] as const) {
    const seen = [await hits(sdk, sent, userAgent)];
    for (const step of [lifeMs - 1, 1]) {
      clock.advance(step);
      seen.push(await hits(sdk, sent, userAgent));
    }
    assert.deepEqual(seen, [false, true, false], sdk);
  }
});

test("a cached answer must be young enough for its reader, and for the query that fetched it", async (t) => {
  const { clock, hits } = await startCaching(t);
  await hits("k", 60_000);
  clock.advance(5000);
  assert.deepEqual([await hits("k", 5001), await hits("k", 5000)], [true, false]);
  clock.advance(5000);
  assert.equal(await hits("k", 60_000), false);
});
