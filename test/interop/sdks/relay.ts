// Each SDK has a relay program, given the gRPC address. It copies `in.<pattern>` to `out.<pattern>` for events, the
// store and a queue (refusing each job once), and answers commands and queries on `work`: "fail" fails, "ignore" gets
// no answer, anything else is echoed. An event on `check` makes it try what STOMP cannot, and print what it saw.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { eventually } from "../../support/eventually.ts";
import { runStompgate } from "../../support/process.ts";
import { startTestServer, temporaryFolder } from "../../support/server.ts";

const BINARY = Buffer.from(Array.from({ length: 256 }, (_, index) => index));

/** Drives a relay from a STOMP client, and gives what the relay printed for `check`. */
export async function driveRelay(t: TestContext, command: string[], { sendsTags = true } = {}) {
  const server = await startTestServer(t, { grpcPort: 0, dataDir: temporaryFolder(t) });
  const stomp = await server.connect();
  const headers = { "kubemq-metadata": "métadonnées", colour: "blue" };
  const expectCopy = async (destination: string) => {
    const { body, headers: got } = await stomp.message();
    assert.deepEqual(
      [got.destination, got["stomp-error"], body, got["kubemq-metadata"], got.colour],
      [destination, undefined, BINARY, headers["kubemq-metadata"], sendsTags ? headers.colour : undefined],
    );
  };
  await stomp.send("/topic-store/in/store", BINARY, headers);
  for (const id of ["/topic/out/events", "/topic-store/out/store", "/queue/out/queue", "/reply/r"])
    await stomp.subscribe(id, { id });

  const relay = runStompgate(t, [`127.0.0.1:${server.ports.grpc}`], { command });
  const channels = async () => (await server.broker.channels.list({ offset: 0, limit: 100 })).channels;
  await eventually(async () => {
    assert.equal(relay.child.exitCode, null, relay.output.stderr);
    return (await channels()).filter(({ name, consumers }) => consumers > 0 && !name.startsWith("out.")).length === 6;
  });
  await expectCopy("/topic-store/out/store");
  await stomp.send("/topic/in/events", BINARY, headers);
  await expectCopy("/topic/out/events");
  await stomp.send("/queue/in/queue", BINARY, headers);
  await expectCopy("/queue/out/queue");
  await relay.printed(/^deliveries 1\n(.*\n)*deliveries 2$/m);
  await eventually(async () => (await server.broker.channels.totals()).queued === 0);

  const request = { ...headers, "reply-to": "/reply/r" };
  await stomp.send("/query/work", BINARY, request);
  await expectCopy("/reply/r");
  for (const destination of ["/command/work", "/query/work"]) {
    for (const [body, timeout, error] of [
      ["do it", 20_000, undefined],
      ["fail", 20_000, "refused"],
      ["ignore", 200, "timeout"],
    ] as const) {
      await stomp.send(destination, body, { ...request, timeout });
      assert.equal((await stomp.message()).headers["stomp-error"], error);
    }
  }

  await stomp.send("/topic/check", "now");
  const seen = JSON.parse((await relay.printed(/^checked (.*)\n/m))[1]);
  assert.equal(relay.output.stderr.replace(/^Using insecure connection.*\n/gm, ""), "");
  return seen;
}
