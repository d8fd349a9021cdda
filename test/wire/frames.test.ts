import assert from "node:assert/strict";
import { frame } from "../support/stomp-client.ts";
import { numbers, sessionTest, wireTest } from "../support/wire.ts";

wireTest("bodies: binary with content-length, up to the NUL without, and empty", async ({ start, name }) => {
  const client = await (await start()).connect();
  const binary = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
  for (const prefix of ["/queue/", "/topic/", "/topic-store/"]) {
    const destination = prefix + name;
    await client.subscribe(destination, { id: prefix });
    await client.send(destination, binary);
    await client.call("SEND", { destination }, "text\n");
    await client.send(destination, "");
    const messages = await client.messages(3);
    assert.deepEqual(
      messages.map(({ body }) => body),
      [binary, Buffer.from("text\n"), Buffer.alloc(0)],
    );
    assert.deepEqual(
      messages.map(({ headers }) => headers["content-length"]),
      ["256", "5", "0"],
    );
    for (const { headers } of messages)
      assert.deepEqual([headers["content-type"], headers["kubemq-metadata"]], [undefined, undefined]);
  }
});

wireTest("header syntax: CRLF, repeats, colons, spaces, UTF-8 and odd names", async ({ start, name }) => {
  const client = await (await start()).open();
  client.raw("\r\n\nCONNECT\r\naccept-version:1.2\r\ncontent-length:0\r\n\r\n\0\r\n\r\n");
  await client.next("CONNECTED");
  await client.subscribe(`/queue/${name}`);
  client.raw(`SEND\r\ndestination:/queue/${name}\r\ndestination:/queue/other\r\na:1\r\na:2\r\nurl:x:y\r\npad: v \r\n`);
  client.raw("é:😀\r\n__proto__:p\r\nconstructor:c\r\nempty:\r\n\r\nhi\0\r\n");
  const { lines, text } = await client.message();
  assert.deepEqual(lines.slice(4).sort(), [
    "__proto__:p",
    "a:1",
    "constructor:c",
    "empty:",
    "pad: v ",
    "url:x\\cy",
    "é:😀",
  ]);
  assert.equal(text, "hi");
});

wireTest("each version has its own escapes, and gets only the tags that it can carry", async ({ start, name }) => {
  const server = await start();
  const destination = `/topic/${name}`;
  const clients = await Promise.all(
    ["1.0", "1.1", "1.2"].map((version) => server.connect({ "accept-version": version })),
  );
  for (const client of clients) await client.subscribe(destination);
  const tagsSeen = () => Promise.all(clients.map(async (client) => (await client.message()).lines.slice(4).sort()));

  await clients[2].send(destination, "x", { plain: "a\\cb\\\\c", lf: "a\\nb", cr: "a\\rb", "n\\cm": "v" });
  assert.deepEqual(await tagsSeen(), [
    ["plain:a:b\\c"],
    ["n\\cm:v", "plain:a\\cb\\\\c"],
    ["cr:a\\rb", "lf:a\\nb", "n\\cm:v", "plain:a\\cb\\\\c"],
  ]);
  assert.equal(server.monitor.counters.omittedTags, 5);

  await clients[0].send(destination, "x", { path: "C:\\temp" });
  assert.deepEqual(await tagsSeen(), [["path:C:\\temp"], ["path:C\\c\\\\temp"], ["path:C\\c\\\\temp"]]);
});

wireTest("headers that double in length when escaped cross whole", async ({ start, name }) => {
  const server = await start();
  const [older, newer] = [await server.connect({ "accept-version": "1.0" }), await server.connect()];
  await newer.subscribe(`/topic/${name}`);
  for (const count of [1000, 4000, 3000, 4000, 2000, 4000]) {
    await older.send(`/topic/${name}`, "", { a: ":".repeat(count), b: "\\".repeat(count) });
    const { headers } = await newer.message();
    assert.deepEqual([headers.a, headers.b], ["\\c".repeat(count), "\\\\".repeat(count)]);
  }
});

sessionTest("malformed frames are refused with the cause", async ({ start }) => {
  const server = await start();
  const cases: [string, string | Uint8Array, RegExp][] = [
    ["1.2", "SEND\ndestination:/topic/a\nh:\\t\n\n\0", /escape/],
    ["1.2", "SEND\ndestination:/topic/a\nh:x\\\n\n\0", /escape/],
    ["1.1", "SEND\ndestination:/topic/a\nh:\\r\n\n\0", /escape that STOMP 1.1/],
    ["1.2", "SEND\ndestination:/topic/a\nno colon\n\n\0", /line 2 is not name:value/],
    ["1.2", "SEND\n:no name\n\n\0", /name:value/],
    ["1.2", "SEND\ndestination:/topic/a\n\0", /blank line/],
    ["1.2", "SEND\ncontent-length:1\n\nab\0", /No NUL/],
    ["1.2", "SEND\ncontent-length:-1\n\n\0", /content-length/],
    ["1.2", Buffer.from("SEND\nh:\xff\n\n\0", "latin1"), /UTF-8/],
    ["1.2", "SUBSCRIBE\nid:1\ndestination:/topic/a\n\nbody\0", /no body/],
    ["1.2", "DISCONNECT\ncontent-length:1\n\nx\0", /no body/],
    ["1.2", "send\n\n\0", /SEND in capitals/],
    ["1.2", "PUBLISH\n\n\0", /"PUBLISH"/],
    ["1.2", "MESSAGE\n\n\0", /Only a server/],
    ["1.2", "CONNECT\n\n\0", /already/],
    ["1.2", "ACK\n\n\0", /id or message-id/],
    ["1.0", "NACK\nsubscription:1\n\n\0", /id or message-id/],
  ];
  for (const [version, bytes, cause] of cases) {
    const client = await server.connect({ "accept-version": version });
    client.raw(bytes);
    const error = await client.error("malformed frame");
    assert.match(error.text, cause);
    assert.equal(error.headers["content-type"], "text/plain");
  }
});

wireTest("each size limit passes at its value and refuses one past it", async ({ start }) => {
  const server = await start({ maxBodySize: 1000 });
  const tags = (count: number) => Object.fromEntries(numbers(count).map((number) => [`t${number}`, "v"]));
  const send = (headers: Record<string, string | number>, body = "") =>
    frame("SEND", { receipt: "r", destination: "/topic/a", ...headers }, body);
  const uncounted = { "content-type": "a/b", "correlation-id": "c", "reply-to": "r" };
  const limits: [number, (size: number) => Uint8Array, string][] = [
    [64, (count) => frame("UNSUBSCRIBE", { receipt: "r", id: "x", ...tags(count - 2) }), "frame too large"],
    [8192, (bytes) => frame("ACK", { receipt: "r", id: "x".repeat(bytes - 18) }), "frame too large"],
    [512, (bytes) => send({ destination: `/topic/é${"x".repeat(bytes - 9)}` }), "invalid destination"],
    [32, (count) => send({ ...tags(count), ...uncounted }), "frame too large"],
    [32, (count) => send({ ...tags(count), "t1:again\nt2": "again" }), "frame too large"],
    [4096, (bytes) => send({ tag: `\\c${"x".repeat(bytes - 1)}` }), "frame too large"],
    [4096, (bytes) => send({ tag: `é${"x".repeat(bytes - 2)}` }), "frame too large"],
    [1000, (bytes) => send({}, "x".repeat(bytes)), "frame too large"],
    [1000, (bytes) => send({ "content-length": bytes }, "x".repeat(bytes)), "frame too large"],
  ];
  const request = { destination: "/command/a", ...uncounted, "reply-to": "/reply/r", timeout: 9000 };
  limits.push([32, (count) => send({ ...tags(count), ...request }), "frame too large"]);
  for (const [limit, make, refusal] of limits) {
    const client = await server.connect();
    await client.subscribe("/reply/r");
    client.raw(make(limit));
    await client.next("RECEIPT");
    client.raw(make(limit + 1));
    assert.equal((await client.error(refusal)).headers["receipt-id"], "r");
  }
});

sessionTest("a frame that is too large is refused as soon as that shows", async ({ start }) => {
  const server = await start({ maxBodySize: 1000 });
  for (const opening of ["SEND\ncontent-length:1001\n\n", `SEND\n\n${"x".repeat(1001)}`, "S".repeat(9000)]) {
    const client = await server.connect();
    client.raw(opening);
    await client.error("frame too large");
  }
});

wireTest("the frame's own headers are never tags, and metadata has its header", async ({ start, name }) => {
  const client = await (await start()).connect();
  await client.subscribe(`/queue/${name}`, { id: "s", ack: "client" });
  const forged = {
    "message-id": "m",
    subscription: "x",
    ack: "a",
    redelivered: "true",
    "kubemq-sequence": "9",
    "kubemq-timestamp": "9",
  };
  await client.send(`/queue/${name}`, "hi", { ...forged, transaction: "", "kubemq-metadata": "meta", timeout: "5" });
  const { lines, headers } = await client.message();
  const id = headers["message-id"];
  assert.match(id, /^[\w-]+$/);
  assert.deepEqual(lines, [
    "subscription:s",
    `message-id:${id}`,
    `ack:${id}`,
    `destination:/queue/${name}`,
    "content-length:2",
    "kubemq-metadata:meta",
    "timeout:5",
  ]);
});
