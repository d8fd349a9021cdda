import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { SignJWT } from "jose";
import { readEndpoint } from "../../src/kubemq/client/link/endpoint.ts";
import { parseSettings, type SettingsInput } from "../../src/server/settings.ts";
import { consume, enqueueAll, openGateway } from "../broker/support.ts";
import { writeCertificates } from "../support/certificates.ts";
import { eventually } from "../support/eventually.ts";
import { queuesFileOf } from "../support/queues.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";

const endpointOf = (settings: SettingsInput) => readEndpoint(parseSettings(settings));

test("an address is host:port or a URL", () => {
  const origins = {
    localhost: "http://localhost:50000",
    "localhost:80": "http://localhost",
    "[::1]:6000": "http://[::1]:6000",
    "grpc://localhost/": "http://localhost:50000",
    "grpcs://localhost": "https://localhost:50000",
    "https://localhost": "https://localhost",
    "http://localhost:6000": "http://localhost:6000",
  };
  for (const [kubemqAddress, origin] of Object.entries(origins))
    assert.equal(endpointOf({ kubemqAddress }).origin, origin);
});

test("a setting that could never work is named", (t) => {
  const { files } = writeCertificates(temporaryFolder(t));
  const kubemqAddress = "localhost";
  assert.throws(
    () => endpointOf({ kubemqAddress, kubemqTlsCaFile: `${files.ca}.gone` }),
    /KUBEMQ_TLS_CA_FILE .*ENOENT/,
  );
  assert.throws(
    () => endpointOf({ kubemqAddress, kubemqTlsCaFile: files.serverKey }),
    /server\.key is not a readable PEM/,
  );
  assert.throws(
    () => endpointOf({ kubemqAddress: "http://localhost", kubemqTlsCaFile: files.ca }),
    /begins with http:/,
  );
  assert.throws(() => endpointOf({ kubemqAddress, kubemqToken: "two\nlines" }), /KUBEMQ_TOKEN/);
});

test("TLS and a token work, and the log says which of them is wrong", async (t) => {
  const folder = temporaryFolder(t);
  const { ca, files, settings } = writeCertificates(folder);
  const secret = "a secret of at least thirty-two bytes";
  const jwtKeyFile = join(folder, "secret");
  writeFileSync(jwtKeyFile, secret);
  writeFileSync(files.ca, `\uFEFF${ca.replaceAll("\n", "\r\n")}`);
  const server = await startTestServer(t, { ...settings, grpcPort: 0, jwtKeyFile, jwtAlgorithm: "HS256" });
  const address = `127.0.0.1:${server.ports.grpc}`;
  const token = await new SignJWT({ sub: "gateway" }).setProtectedHeader({ alg: "HS256" }).sign(Buffer.from(secret));

  const gateway = await openGateway(t, address, { kubemqTlsCaFile: files.ca, kubemqToken: `${token}\n` });
  await enqueueAll(gateway, "jobs", ["x"]);
  assert.deepEqual(await consume(gateway, "jobs").takeTexts(1), ["x"]);

  const wrongToken = await openGateway(t, address, { kubemqTlsCaFile: files.ca, kubemqToken: `${token}x` });
  const wrongCa = await openGateway(t, address, { kubemqTlsCaFile: files.unknownCa, kubemqToken: token });
  await eventually(() => wrongToken.logged.length > 0 && wrongCa.logged.length > 0);
  assert.match(wrongToken.logged[0], /not available.*KUBEMQ_TOKEN was refused/);
  assert.doesNotMatch(wrongToken.logged[0], new RegExp(token));
  assert.match(wrongCa.logged[0], /not available.*certificate/);
  assert.deepEqual([wrongToken.available, wrongCa.available], [false, false]);
});

test("a gateway passes on why another Stompgate refused a message", async (t) => {
  const queuesFile = queuesFileOf(t, [{ queue: "short", maxLength: 1 }]);
  const host = await startTestServer(t, { grpcPort: 0, storeMaxBytes: 50, queuesFile });
  const gateway = await startTestServer(t, { kubemqAddress: `127.0.0.1:${host.ports.grpc}` });
  for (const [destination, refusal, cause] of [
    ["/queue/short", "queue full", /short/],
    ["/topic-store/small", "frame too large", /STOMPGATE_STORE_MAX_BYTES/],
  ] as const) {
    const client = await gateway.connect();
    await client.send(destination, "fits");
    client.write("SEND", { destination, receipt: "refused" }, "x".repeat(51));
    assert.match((await client.error(refusal)).text, cause);
  }
});
