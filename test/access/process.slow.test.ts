import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import https from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { type TestContext, test } from "node:test";
import { matchesHash } from "../../src/access/passwords/hash.ts";
import { parseUsers } from "../../src/access/passwords/users-file.ts";
import { certificateAuthority, writeCertificates } from "../support/certificates.ts";
import { runStompgate, spawnServer } from "../support/process.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { openWebSocket } from "../transports/websocket-client.ts";
import { fileOf, JWT_SECRET, openTls, policyFile, refusedLogin, tlsSocket, token, usersText } from "./support.ts";

const onUnix = { skip: process.platform === "win32" && "Windows has neither SIGHUP nor file modes" };
const writing = (Channel: string) => [{ ClientID: ".*", Channel, Events: true, Write: true }];

async function addUser(t: TestContext, args: string[], input: string) {
  const run = runStompgate(t, ["add-user", ...args]);
  run.child.stdin.on("error", () => {}).end(input);
  return { code: await run.exited, ...run.output };
}

test("add-user adds and changes logins, even at the same time, in a private file", onUnix, async (t) => {
  const path = fileOf(t, `\uFEFF# staff\r\n${await usersText({ alice: "old", carol: "kept" })}`.trimEnd(), "users");
  const runs = await Promise.all([
    addUser(t, ["alice", "--users-file", path], "\uFEFFnew pass:word \r\n"),
    addUser(t, ["--users-file", path, "__proto__"], "other"),
  ]);
  assert.deepEqual(runs, [
    { code: 0, stdout: `Changed the password of alice in ${path}\n`, stderr: "" },
    { code: 0, stdout: `Added __proto__ to ${path}\n`, stderr: "" },
  ]);
  const saved = readFileSync(path, "utf8");
  assert.match(saved, /^# staff\nalice:\$scrypt\$ln=15,.*\ncarol:.*\n__proto__:.*\n$/);
  assert.equal(await matchesHash("new pass:word ", parseUsers(saved).get("alice") as never), true);
  assert.equal(statSync(path).mode & 0o777, 0o600);
  assert.deepEqual(readdirSync(join(path, "..")), ["users"]);
});

test("add-user refuses in one line, and leaves the file alone", async (t) => {
  const path = fileOf(t, "not a users file\n", "users");
  const cases: [string[], string, RegExp][] = [
    [["alice", "hunter2"], "", /reads the password from a prompt or standard input/],
    [["alice"], "hunter2\nhunter2\n", /must be one line/],
    [["alice"], "hunter2", /users: line 1/],
  ];
  const runs = await Promise.all(cases.map(([args, input]) => addUser(t, [...args, "--users-file", path], input)));
  for (const [index, { code, stderr }] of runs.entries()) {
    assert.notEqual(code, 0);
    assert.match(stderr, cases[index][2]);
    assert.doesNotMatch(stderr.trimEnd(), /\n|hunter2/);
  }
  assert.equal(readFileSync(path, "utf8"), "not a users file\n");
  assert.deepEqual(readdirSync(join(path, "..")), ["users"]);
});

test("SIGHUP reloads all files and drops only a removed user; a bad file changes nothing", onUnix, async (t) => {
  const { ca, client: oldClient, files } = writeCertificates(temporaryFolder(t));
  const kept = await usersText({ dave: "x" });
  const [users, policy] = [fileOf(t, kept + (await usersText({ alice: "x" }))), policyFile(t, writing("old"))];
  const env = {
    STOMPGATE_TLS_CERT_FILE: files.serverCert,
    STOMPGATE_TLS_KEY_FILE: files.serverKey,
    STOMPGATE_TLS_CLIENT_CA_FILE: files.ca,
    STOMPGATE_USERS_FILE: users,
    STOMPGATE_POLICY_FILE: policy,
  };
  const { child, ports, printed } = await spawnServer(t, ["--data-dir", ":memory:", "--host", "127.0.0.1"], { env });
  // On Deno, child.kill sends only the first signal that it is given.
  const hangUp = () => process.kill(child.pid as number, "SIGHUP");
  const alice = { login: "alice", passcode: "x" };
  const inside = [await openTls(t, ports.tls, { ca }), (await openWebSocket(t, ports.ws, { tls: { ca } })).stomp];
  for (const client of inside) await client.handshake({ login: "dave", passcode: "x" });
  const removed = await (await openTls(t, ports.tls, { ca })).handshake(alice);

  const next = certificateAuthority("Next CA");
  const renewed = next.issue("renewed");
  writeFileSync(files.serverCert, renewed.cert);
  writeFileSync(files.ca, next.cert);
  writeFileSync(users, kept + (await usersText({ bob: "x" })));
  writeFileSync(policy, JSON.stringify(writing("new")));
  hangUp();
  await printed(/server\.key: this key does not match the certificate/);
  await (await (await openTls(t, ports.tls, { ca })).handshake(alice)).send("/topic/old");

  writeFileSync(files.serverKey, renewed.key);
  hangUp();
  await printed(/Reloaded/i);
  await removed.error("authentication failed");
  for (const client of inside) await client.send("/topic/new");
  for (const port of [ports.tls, ports.ws, ports.grpc, ports.admin]) {
    const socket = tlsSocket(t, port, { ca: next.cert, ...(port === ports.grpc && { ALPNProtocols: ["h2"] }) });
    await once(socket, "secureConnect");
    assert.equal(socket.getPeerCertificate().subject.CN, "renewed");
  }
  const open = (pair = {}) => openTls(t, ports.tls, { ca: next.cert, ...pair });
  await (await open()).handshake({ login: "bob", passcode: "x" });
  await (await open(next.issue("carol"))).handshake();
  await refusedLogin(await open(), alice);
  await refusedLogin(await open(oldClient));
});

test("no password, token or key reaches a log, an error, a metric or the API", async (t) => {
  const { ca, server: pair, settings } = writeCertificates(temporaryFolder(t));
  const users = await usersText({ alice: "right-hunter2" });
  const [usersFile, adminToken] = [fileOf(t, users), "admin-hunter2"];
  const said: string[] = [];
  const server = await startTestServer(
    t,
    {
      ...settings,
      usersFile,
      jwtKeyFile: fileOf(t, JWT_SECRET),
      jwtAlgorithm: "HS256",
      adminToken,
      adminPort: 0,
      logLevel: "debug",
    },
    { writeLog: (line) => said.push(line) },
  );
  const [good, expired] = [token({ sub: "bob" }), token({ sub: "bob", exp: 1 })];
  await server.connect({ login: "alice", passcode: "right-hunter2" });
  await server.connect({ passcode: good });
  for (const headers of [{ login: "alice", passcode: "wrong-hunter2" }, { passcode: expired }, { login: good }])
    said.push(await refusedLogin(await server.open(), headers));
  const mistyped = [
    "CONNECT\npasscode hunter2\n\n\0",
    "connect\npasscode:hunter2\n\n\0",
    "CONNECT passcode:hunter2\n\n\0",
    "CONNECT\rlogin:a\rpasscode:hunter2\r\r\0\n\n\0",
    "passcode:hunter2\n\n\0",
    "GET /?token=hunter2 HTTP/1.1\r\nAuthorization: Bearer hunter2\r\n\r\n",
  ];
  for (const bytes of mistyped) {
    const client = await server.open();
    client.raw(bytes);
    said.push((await client.error("malformed frame")).text);
  }
  writeFileSync(usersFile, "carol:plain-hunter2");
  said.push(await server.reload().then(() => assert.fail("a bad file was taken"), String));

  const paths = ["overview", "settings", "audit", "stomp/connections", "closed-connections", "stomp/warnings"];
  for (const path of ["/metrics", ...paths.map((each) => `/api/${each}`)]) {
    const headers = { authorization: `Bearer ${adminToken}` };
    const request = https.get({ host: "127.0.0.1", port: server.ports.admin, path, ca, headers, agent: false });
    const [response] = await once(request, "response");
    assert.equal(response.statusCode, 200, path);
    said.push(await text(response));
  }

  const everything = said.join("\n");
  assert.match(everything, /auth\.failure/);
  const signatures = [good, expired].map((each) => each.split(".")[2]);
  for (const secret of ["hunter2", JWT_SECRET, ...signatures, users.trim().slice(-43), pair.key.split("\n")[2]])
    assert.deepEqual(
      everything.split("\n").filter((line) => line.includes(secret)),
      [],
    );
});
