import assert from "node:assert/strict";
import { test } from "node:test";
import { Tags } from "../../src/broker/tags.ts";
import { startResponder } from "../support/responder.ts";
import { uniqueName } from "../support/server.ts";
import type { Open } from "./support.ts";
import { failsWith, message, publishEvent, textOf } from "./support.ts";

export function requestCases(open: Open) {
  test("queries and commands bring back the responder's verdict", async (t) => {
    const { broker, grpcAddress } = await open(t, {}, true);
    const channel = uniqueName();
    await Promise.all([
      startResponder(t, grpcAddress, "queries", channel, ({ body, tags }) => ({
        executed: true,
        body: `re: ${body}`,
        tags,
      })),
      startResponder(t, grpcAddress, "commands", channel, () => ({ executed: false, error: "out of stock" })),
    ]);
    const tags = Tags.of([["trace", "7"]]);
    const [query, command] = await Promise.all([
      broker.request({ ...message(channel, "price", { tags }), pattern: "queries", timeoutMs: 10_000 }).answer,
      broker.request({ ...message(channel, ""), pattern: "commands", timeoutMs: 10_000 }).answer,
    ]);
    assert.ok(query && command);
    assert.deepEqual([query.executed, textOf(query), [...query.tags]], [true, "re: price", [...tags]]);
    assert.deepEqual([command.executed, command.error], [false, "out of stock"]);
  });

  test("a request that nobody answers times out, or is given up early", async (t) => {
    const { broker } = await open(t);
    const request = { ...message(uniqueName(), "anyone?"), pattern: "queries" } as const;
    const abandoned = broker.request({ ...request, timeoutMs: 3_600_000 });
    await publishEvent(broker, message(request.channel, "the link is up"));
    await assert.rejects(broker.request({ ...request, timeoutMs: 20 }).answer, failsWith("timeout"));
    abandoned.abandon();
    assert.equal(await abandoned.answer, undefined);
  });
}
