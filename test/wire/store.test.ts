import assert from "node:assert/strict";
import { eventually } from "../support/eventually.ts";
import { numbers, sendAll, sessionTest, texts, wireTest } from "../support/wire.ts";

wireTest("each start position begins where it says", async ({ start, name }) => {
  const server = await start();
  const destination = `/topic-store/${name}`;
  const writer = await server.connect();
  await writer.subscribe(destination);
  const stored = [];
  for (const body of numbers(3)) {
    await writer.send(destination, body);
    const { headers } = await writer.message();
    assert.equal(headers["kubemq-sequence"], body);
    stored.push(Number(headers["kubemq-timestamp"]));
    await eventually(() => Date.now() > Number(headers["kubemq-timestamp"]) + 1, "the next millisecond");
  }
  assert.ok(Math.abs(Date.now() - stored[0]) < 60_000);

  const inAnotherZone = new Date(stored[2] + 3_600_000).toISOString().replace("Z", "+01:00").replaceAll(":", "\\c");
  const cases: [Record<string, string | number>, number][] = [
    [{}, 4],
    [{ "start-from": "new" }, 4],
    [{ "start-from": "first" }, 1],
    [{ "activemq.retroactive": "True" }, 1],
    [{ "start-from": "last" }, 3],
    [{ "start-from": "sequence", "start-value": 0 }, 1],
    [{ "start-from": "sequence", "start-value": 2 }, 2],
    [{ "start-from": "sequence", "start-value": 5 }, 5],
    [{ "start-from": "time", "start-value": 0 }, 1],
    [{ "start-from": "time", "start-value": Math.floor(stored[0] / 1000) }, 1],
    [{ "start-from": "time", "start-value": new Date(stored[1]).toISOString() }, 2],
    [{ "start-from": "time", "start-value": inAnotherZone }, 3],
    [{ "start-from": "time-delta", "start-value": 3600 }, 1],
  ];
  const readers = await Promise.all(cases.map(() => server.connect()));
  await Promise.all(readers.map((reader, index) => reader.subscribe(destination, cases[index][0])));
  await sendAll(writer, destination, ["4", "5"]);
  for (const [index, [headers, first]] of cases.entries()) {
    assert.deepEqual(
      texts(await readers[index].messages(6 - first)),
      numbers(6 - first, first),
      JSON.stringify(headers),
    );
  }
});

sessionTest("a bad start position is an invalid subscription", async ({ start }) => {
  const server = await start();
  const cases = [
    ...["new", "first", "last", undefined].map((from) => [from, "1"]),
    ...[undefined, "-1", "1.5", "x", ""].map((value) => ["sequence", value]),
    ...[undefined, "-1", "yesterday", "2026-02-30T00:00:00Z", "2026-01-01T00:00:00", "2026-01-01"].map((value) => [
      "time",
      value,
    ]),
    ...[undefined, "0", "-5"].map((value) => ["time-delta", value]),
    ["beginning", undefined],
  ];
  for (const [from, value] of cases) {
    const client = await server.connect();
    const position = Object.entries({ "start-from": from, "start-value": value }).filter(
      ([, text]) => text !== undefined,
    );
    client.write("SUBSCRIBE", { id: "0", destination: "/topic-store/a", ...Object.fromEntries(position) });
    assert.match((await client.error("invalid subscription")).text, /start-/);
  }
});

wireTest(
  "a start beyond the end waits for it, and raises a warning that names the channel",
  async ({ start, name }) => {
    const server = await start();
    const client = await server.connect();
    const destination = `/topic-store/${name}`;
    await client.send(destination, "1");
    await client.subscribe(destination, { id: "next", "start-from": "sequence", "start-value": 2 });
    assert.deepEqual(server.monitor.warnings.list(), []);
    await client.subscribe(destination, { id: "beyond", "start-from": "sequence", "start-value": 4 });
    for (const text of ["2", "3", "4"]) await client.send(destination, text);
    const got = (await client.messages(4)).map(({ headers, text }) => `${headers.subscription} ${text}`);
    assert.deepEqual(got.sort(), ["beyond 4", "next 2", "next 3", "next 4"]);
    const warnings = server.monitor.warnings.list().map((each) => [each.kind, each.destination]);
    assert.deepEqual(warnings, [["start beyond the end", destination]]);
  },
);
