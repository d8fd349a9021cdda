import assert from "node:assert/strict";
import { test } from "node:test";
import { fileOf, usersText } from "../access/support.ts";
import { assertNothingComes } from "../support/queues.ts";
import { startTestServer } from "../support/server.ts";

for (const profile of ["kubemq", "activemq", "artemis", "rabbitmq"] as const) {
  test(`${profile}: 1.0 drops the spaces around the server's own headers, and keeps them in tags`, async (t) => {
    const usersFile = fileOf(t, await usersText({ ann: "x", spacey: " y " }));
    const server = await startTestServer(t, { profile, usersFile });
    await server.connect({ "accept-version": "1.0", login: "spacey", passcode: " y " });
    const client = await server.connect({ "accept-version": "1.0", login: " ann", passcode: " x " });
    client.raw("SUBSCRIBE\nid: 1 \ndestination: /queue/a \nack: client\nreceipt: r\n\n\0");
    assert.equal((await client.next("RECEIPT")).headers["receipt-id"], "r");
    client.raw("SEND\ndestination: /queue/a\ncontent-length: 2 \nown: v \nkubemq-metadata: m\n\nhi\0");
    const { text, headers } = await client.message();
    assert.deepEqual([text, headers.subscription, headers.own, headers["kubemq-metadata"]], ["hi", "1", " v ", " m"]);
    await client.call("ACK", { "message-id": ` ${headers["message-id"]}` });
    assert.equal(server.sessions.open.get(client.connected.headers.session)?.status().unsettled, 0);

    const strict = await server.connect({ login: "ann", passcode: "x" });
    strict.raw("SEND\ndestination: /queue/a\nreceipt:r\n\n\0");
    // Classic trims a destination in every version.
    await (profile === "activemq" ? strict.next("RECEIPT") : strict.error("invalid destination"));
    const padded = await server.open();
    padded.write("CONNECT", { "accept-version": "1.2", login: "ann", passcode: " x" });
    await padded.error("authentication failed");
  });

  test(`${profile}: line ends, stray NULs and a MESSAGE's own headers are forgiven`, async (t) => {
    const client = await (await startTestServer(t, { profile })).open();
    client.raw(
      "\0\nCONNECT\naccept-version:1.2\n\n\n\0\0\n\0SUBSCRIBE\nid:0\ndestination:/queue/a\nack:client\n\n\r\n\n\0",
    );
    await client.next("CONNECTED");
    await client.send("/queue/a", "hello", { own: "x" });
    const { headers } = await client.message();
    await client.call("ACK", headers);
    await client.call("SEND", { ...headers, destination: "/queue/b" }, "again");
    await client.call("UNSUBSCRIBE", { ...headers, id: "0" });
    await client.subscribe("/queue/a");
    await assertNothingComes(client);
    client.raw("ACK\nid:1\ncontent-length:1\n\n\nx\0");
    await client.error("malformed frame");
  });
}
