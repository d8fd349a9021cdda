import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { type TestContext, test } from "node:test";
import { startTestServer } from "../support/server.ts";
import { EVERY_PATTERN, fileOf, policyFile, refusedLogin, usersText } from "./support.ts";

const ADMIN = { ClientID: "admin", Channel: ".*", ...EVERY_PATTERN, Read: true, Write: true };
const RULES = [
  ADMIN,
  { ClientID: "bob", Channel: "out\\..*", ...EVERY_PATTERN, Write: true },
  { ClientID: "bob", Channel: "in\\..*", ...EVERY_PATTERN, Read: true },
];
const users = await usersText({ admin: "x", bob: "x", bobby: "x" });

for (const backEnd of ["embedded", "gateway"]) {
  async function start(t: TestContext) {
    const upstream = backEnd === "gateway" && (await startTestServer(t, { port: "off", grpcPort: 0 }));
    const files = { usersFile: fileOf(t, users), policyFile: policyFile(t, RULES) };
    const server = await startTestServer(t, {
      ...files,
      ...(upstream && { kubemqAddress: `127.0.0.1:${upstream.ports.grpc}` }),
    });
    const as = (login: string) => server.connect({ login, passcode: "x" });
    const denied = async (login: string, command: string, headers: Record<string, string>) => {
      const client = await as(login);
      await client.subscribe("/reply/r", { id: "inbox" });
      client.write(command, { ...headers, receipt: "denied" });
      assert.equal((await client.error("access denied")).headers["receipt-id"], "denied");
    };
    return { server, files, as, denied };
  }

  test(`${backEnd}: what the policy allows works, and everything else is denied`, async (t) => {
    const { server, as, denied } = await start(t);
    await refusedLogin(await server.open(), { login: "bob", passcode: "y" });
    for (const prefix of ["/queue", "/topic", "/topic-store"]) {
      const [admin, bob] = [await as("admin"), await as("bob")];
      await admin.subscribe(`${prefix}/out/a`);
      await bob.subscribe(`${prefix}/in/a`);
      await denied("bob", "SEND", { destination: `${prefix}/in/a` });
      await denied("bob", "SUBSCRIBE", { id: "0", destination: `${prefix}/out/a` });
      await denied("bobby", "SEND", { destination: `${prefix}/out/a` });
      await bob.send(`${prefix}/out/a`, "from bob");
      await admin.send(`${prefix}/in/a`, "to bob");
      assert.deepEqual([(await admin.message()).text, (await bob.message()).text], ["from bob", "to bob"]);
    }
    for (const destination of ["/queues/in.a", "/queue//topic/in/a", "in.a"])
      await denied("bob", "SEND", { destination });
  });

  test(`${backEnd}: a request needs Write, and its inbox needs nothing`, async (t) => {
    const { as, denied } = await start(t);
    for (const prefix of ["/command", "/query"]) {
      const request = { "reply-to": "/reply/r", timeout: "20" };
      await denied("bob", "SEND", { destination: `${prefix}/in/a`, ...request });
      const bob = await as("bob");
      await bob.subscribe("/reply/r");
      await bob.send(`${prefix}/out/a`, "", request);
      assert.equal((await bob.message()).headers.destination, "/reply/r");
    }
  });

  test(`${backEnd}: a wildcard receives only the channels that its owner may read`, async (t) => {
    const { as, denied } = await start(t);
    const [admin, bob] = [await as("admin"), await as("bob")];
    await bob.subscribe("/topic/>");
    await admin.subscribe("/topic/>");
    for (const name of ["secret", "in/a", "out/a", "inner/a", "in/b"]) await admin.send(`/topic/${name}`, name);
    assert.equal((await admin.messages(5)).length, 5);
    assert.deepEqual(
      (await bob.messages(2)).map(({ text }) => text),
      ["in/a", "in/b"],
    );
    await denied("bobby", "SUBSCRIBE", { id: "0", destination: "/topic/>" });
  });

  test(`${backEnd}: a new policy applies to those who are already in`, async (t) => {
    const { server, files, as } = await start(t);
    const [admin, bob] = [await as("admin"), await as("bob")];
    await bob.subscribe("/topic/>");
    await bob.send("/topic/out/a");
    await admin.send("/topic/in/a", "before");
    assert.equal((await bob.message()).text, "before");
    const readers = [];
    for (const prefix of ["/queue", "/topic", "/topic-store"]) {
      const reader = await as("bob");
      await reader.subscribe(`${prefix}/in/a`);
      readers.push(reader);
    }

    writeFileSync(
      files.policyFile,
      JSON.stringify([ADMIN, { ClientID: "bob", Channel: "news", Events: true, Read: true }]),
    );
    await server.reload();
    for (const prefix of ["/queue", "/topic", "/topic-store"]) await admin.send(`${prefix}/in/a`, "withdrawn");
    await admin.send("/topic/news", "granted");
    assert.equal((await bob.message()).text, "granted");
    bob.write("SEND", { destination: "/topic/out/a" });
    await bob.error("access denied");

    await admin.subscribe("/queue/in/a");
    assert.equal((await admin.message()).text, "withdrawn");
    for (const reader of readers) {
      await reader.sync().catch(() => {});
      assert.deepEqual(
        reader.frames.filter(({ command }) => command === "MESSAGE"),
        [],
      );
    }
  });
}

test("with a policy and no login, a claimed name earns nothing", async (t) => {
  const open = { ClientID: ".*", Channel: "public", Events: true, Write: true };
  const server = await startTestServer(t, { policyFile: policyFile(t, [ADMIN, open]) });
  const client = await server.connect({ login: "admin", "client-id": "admin" });
  await client.send("/topic/public");
  client.write("SEND", { destination: "/topic/private" });
  await client.error("access denied");
});
