import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { patternOf } from "../../src/kubemq/service/rpcs/channels.ts";
import { startGrpc, text } from "./harness.ts";

test("a channel search takes the forms that the SDKs document", async (t) => {
  const { grpc } = await startGrpc(t);
  const long = "a".repeat(1024);
  const names = ["Orders", long, "cost$.(net)", "old-orders", "orders.eu", "orders.us", "ordersXus"];
  for (const channel_type of ["queues", "events"]) {
    for (const channel of names) await grpc.manage("create-channel", { channel_type, channel });
    for (const [channel_search, expected] of [
      ["orders.", ["orders.eu", "orders.us"]],
      ["Ord", ["Orders"]],
      ["(net", ["cost$.(net)"]],
      ["cost$", ["cost$.(net)"]],
      ["*", names],
      ["old*", ["old-orders"]],
      ["orders.*", ["old-orders", "orders.eu", "orders.us", "ordersXus"]],
      ["orders\\.u.*", ["orders.us"]],
      ["^orders\\.*", ["orders.eu", "orders.us"]],
      ["rders$", ["Orders", "old-orders"]],
      ["^rders", []],
      // A backtracking matcher would never finish these.
      [`${"a*".repeat(500)}b`, []],
      ["^(a+)+b$", []],
      [`${"a.*".repeat(500)}a$`, [long]],
    ] as const) {
      const listed = JSON.parse(text(await grpc.manage("list-channels", { channel_type, channel_search })));
      assert.deepEqual(
        listed.map(({ name }) => name),
        expected,
        channel_search,
      );
    }
  }
});

test("a search pattern finds what the same regular expression finds", () => {
  const joined = (...parts: string[]) =>
    fc.array(fc.constantFrom(...parts), { maxLength: 6 }).map((all) => all.join(""));
  const search = fc.tuple(fc.constantFrom("", "^"), joined("a", "b", "\\.", ".*"), fc.constantFrom("", "$"));
  fc.assert(
    fc.property(search, joined("a", "b", "."), (parts, name) => {
      const source = parts.join("");
      assert.equal(patternOf(source)?.(name) ?? name.includes(source), new RegExp(source).test(name));
    }),
    { numRuns: 5000, seed: 1 },
  );
});
