import assert from "node:assert/strict";
import { truncateSync } from "node:fs";
import { test } from "node:test";
import { readDefinitions } from "../../src/server/definitions/read.ts";
import { parseSettings } from "../../src/server/settings.ts";
import { as, binding, definitionsFileOf, exchange, permission, policy, queue, user } from "../support/definitions.ts";
import { startWith } from "./support.ts";

const read = (definitionsFile: string, more = {}) =>
  readDefinitions(parseSettings({ definitionsFile, ...more }), { warn() {} });

test("an older release's export loads, and what has no effect is listed once", async (t) => {
  const mirrored = (pattern: string) => policy(pattern, { "ha-mode": "all" });
  const server = await startWith(t, {
    rabbit_version: "3.8.35",
    vhosts: [{ name: "/", limits: [], metadata: { description: "", tags: [] } }],
    users: [
      user("ann", { tags: "administrator,impersonator", limits: {} }),
      { name: "certified", password_hash: "", tags: "" },
    ],
    permissions: [permission("ann", "/")],
    global_parameters: [{ name: "cluster_name", value: "rabbit@a" }],
    policies: [mirrored("^a"), mirrored("^b")],
    queues: [
      { ...queue("a/b c"), arguments: [] },
      { ...queue("stomp-subscription-x"), auto_delete: true },
    ],
    bindings: [
      binding("amq.topic", "a/b c", "#"),
      binding("amq.topic", "stomp-subscription-x", "#"),
      binding("", "a/b c", "a/b c"),
    ],
  });
  const notes = server.log.named("In the definitions").map(({ message }) => message);
  assert.equal(notes.length, 3, notes.join("\n"));
  assert.equal(notes[0], 'In the definitions, ha-mode has no effect here: policy "^a" in "/", and 1 more');
  const client = await server.connect(as("ann"));
  await client.send("/topic/x", "one", { "user-id": "bob" });
  assert.deepEqual(await server.contents(), { "a%2Fb%20c": "one" });
  await client.subscribe("/amq/queue/a%2Fb c");
  assert.equal((await client.message()).text, "one");
  await server.refusedEntry({ login: "certified", passcode: "x" }, "authentication failed");
});

test("what cannot be honoured stops the start, by name", async (t) => {
  const parameter = (component: string) => ({ parameters: [{ component, name: "far", vhost: "/", value: {} }] });
  const cases: [object | string, RegExp][] = [
    [parameter("shovel"), /parameter "far" in "\/": it is a shovel/],
    [parameter("federation-upstream"), /"far".*federation/],
    [{ policies: [policy("^a", { "federation-upstream-set": "all" })] }, /policy "\^a".*federation-upstream-set/],
    [{ queues: [queue("log", { "x-queue-type": "stream" })] }, /queue "log".*stream/],
    [{ exchanges: [exchange("h", "x-consistent-hash")] }, /exchange "h".*"x-consistent-hash"/],
    [{ queues: [queue("q", { "x-message-ttl": "60000" })] }, /queue "q".*x-message-ttl: it must be a whole number/],
    [{ queues: [queue("q"), queue("q", { "x-max-length": 1 })] }, /queue "q".*twice/],
    [
      { queues: [queue("q")], bindings: [binding("typo", "q")] },
      /binding from "typo" to "q".*exchange "typo" is not declared/,
    ],
    [{ bindings: [binding("amq.topic", "typo")] }, /queue "typo" is not declared/],
    [
      { permissions: [permission("ann", "/", { read: "*" })] },
      /permission of "ann".*read "\*" is not a regular expression/,
    ],
    [{ users: [{ name: "ann", password_hash: "secret" }] }, /user "ann": password_hash is not/],
    [{ queues: [{}] }, /queue 1: name/],
    [{ queues: [], exchnages: [{}] }, /"exchnages" is not one of/],
    [[], /not RabbitMQ's definitions/],
    ['{"queues": [', /line 1.*cut short/],
  ];
  for (const [definitions, cause] of cases) await assert.rejects(read(definitionsFileOf(t, definitions)), cause);
  const limited = definitionsFileOf(t, { queues: [queue("q", { "x-max-length": 1 })] });
  await assert.rejects(read(limited, { kubemqAddress: "localhost:1" }), /queue "q".*cannot offer length limits/);
  truncateSync(limited, 17 * 2 ** 20);
  await assert.rejects(read(limited), /over the limit of 16 MiB/);
});
