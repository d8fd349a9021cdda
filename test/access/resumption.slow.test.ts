import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { certificateAuthority, type KeyPair, writeCertificates } from "../support/certificates.ts";
import { cleanUp, startTestServer, temporaryFolder } from "../support/server.ts";
import { fileOf, usersText } from "./support.ts";

// Always on Node, because Deno's own client does not resume here. For each line of TLS options it connects, offering
// the session of its last visit with that certificate, and prints how that went.
const VISITOR = `
  const sessions = new Map();
  require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const options = JSON.parse(line);
    const socket = require("node:tls").connect({ ...options, session: sessions.get(options.cert) });
    socket.on("session", (session) => sessions.set(options.cert, session)).on("error", () => {});
    const tell = (isIn) => {
      console.log(isIn ? "CONNECTED" : "ERROR", socket.isSessionReused() ? "resumed" : "new");
      socket.end();
    };
    if (!options.ALPNProtocols) return socket.once("data", (frame) => tell(/^CONNECTED/.test(frame))).write("CONNECT\\n\\n\\0");
    const head = { ":method": "POST", ":path": "/kubemq.kubemq/QueuesInfo", "content-type": "application/grpc" };
    const call = require("node:http2").connect("https://localhost", { createConnection: () => socket }).on("error", () => {}).request(head);
    const fail = () => tell(false);
    socket.on("close", fail);
    call.on("response", (answer) => socket.off("close", fail) && tell(answer["grpc-status"] !== "16")).on("error", () => {}).end(Buffer.alloc(5));
  });
`;

for (const [listener, ALPNProtocols] of [
  ["tls", undefined],
  ["grpc", ["h2"]],
] as const)
  test(`${listener}: resuming a TLS session earns no more trust than a new handshake would`, {
    timeout: 30_000,
  }, async (t) => {
    const { ca, client, stranger, authority, unknownCa, files, settings } = writeCertificates(temporaryFolder(t));
    const usersFile = fileOf(t, await usersText({ bob: "x" }));
    const server = await startTestServer(t, { ...settings, tlsClientCaFile: files.ca, usersFile, grpcPort: 0 });
    const visitor = spawn("node", [fileOf(t, VISITOR, "visitor.cjs")], { stdio: ["pipe", "pipe", "inherit"] });
    cleanUp(t, () => visitor.kill());
    const answers = createInterface({ input: visitor.stdout })[Symbol.asyncIterator]();
    const visit = async (pair: KeyPair) => {
      visitor.stdin.write(
        `${JSON.stringify({ host: "127.0.0.1", port: server.ports[listener], ALPNProtocols, ca, ...pair })}\n`,
      );
      return (await answers.next()).value;
    };

    assert.deepEqual([await visit(client), await visit(client)], ["CONNECTED new", "CONNECTED resumed"]);
    // Node may drop such a peer before it has a session to resume.
    const forged = certificateAuthority().issue("alice");
    assert.match(`${await visit(forged)}, ${await visit(forged)}`, /^ERROR \w+, ERROR/);
    for (const pair of [stranger, authority.issue("alice", -1)])
      assert.deepEqual([await visit(pair), await visit(pair)], ["ERROR new", "ERROR resumed"]);

    writeFileSync(files.ca, certificateAuthority("Added CA").cert + ca);
    await server.reload();
    assert.match(await visit(client), /^CONNECTED/);
    writeFileSync(files.ca, unknownCa);
    await server.reload();
    assert.match(await visit(client), /^ERROR/);
  });
