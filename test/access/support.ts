import { constants, createHmac, type KeyObject, sign } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import tls from "node:tls";
import { hashPassword } from "../../src/access/passwords/hash.ts";
import { cleanUp, temporaryFolder } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";

export const JWT_SECRET = "a-test-secret-of-more-than-thirty-two-bytes";
const PSS = { padding: constants.RSA_PKCS1_PSS_PADDING, saltLength: constants.RSA_PSS_SALTLEN_DIGEST };
export const EVERY_PATTERN = { Events: true, EventsStore: true, Queues: true, Commands: true, Queries: true };

/** Writes a file that lasts as long as the test, and gives its path. */
export function fileOf(t: TestContext, content: string | Uint8Array, name = "file") {
  const path = join(temporaryFolder(t), name);
  writeFileSync(path, content);
  return path;
}

/** A users file's text. The hashes are cheap ones, to keep the tests quick. */
export async function usersText(passwords: Record<string, string>, ln = 4) {
  let text = "";
  for (const [login, password] of Object.entries(passwords))
    text += `${login}:${await hashPassword(password, { ln, r: 8, p: 1 })}\n`;
  return text;
}

export function policyFile(t: TestContext, rules: object[]) {
  return fileOf(t, JSON.stringify(rules), "policy.json");
}

/** Signs without jose, so that the tests do not lean on what they check. */
export function token(claims: object, key: string | KeyObject = JWT_SECRET, alg = "HS256", kid?: string, header = {}) {
  const signed = [{ alg, typ: "JWT", kid, ...header }, claims].map((part) =>
    Buffer.from(JSON.stringify(part)).toString("base64url"),
  );
  const data = Buffer.from(signed.join("."));
  const digest = alg.startsWith("Ed") ? null : `sha${alg.slice(2)}`;
  if (alg === "none") return `${data}.`;
  const signature =
    typeof key === "string"
      ? createHmac(digest as string, key)
          .update(data)
          .digest()
      : sign(digest, data, { key, dsaEncoding: "ieee-p1363", ...(alg.startsWith("PS") && PSS) });
  return `${data}.${signature.toString("base64url")}`;
}

export function tlsSocket(t: TestContext, port: number | undefined, options: tls.ConnectionOptions) {
  const socket = tls.connect({ port, host: "127.0.0.1", servername: "localhost", ...options });
  socket.on("error", () => {});
  cleanUp(t, () => socket.destroy());
  return socket;
}

export async function openTls(t: TestContext, port: number | undefined, options: tls.ConnectionOptions) {
  const socket = tlsSocket(t, port, options);
  await once(socket, "secureConnect");
  socket.setNoDelay(true);
  return new StompClient(socket);
}

/** Launch options that keep the log, and the entries so far. */
export function keptLog() {
  const entries: Record<string, string>[] = [];
  const named = (message: string) => entries.filter((entry) => entry.message.startsWith(message));
  return {
    named,
    settings: { logLevel: "info", logFormat: "json" } as const,
    writeLog: (line: string) => void entries.push(JSON.parse(line)),
  };
}

/** Sends CONNECT, expects `authentication failed`, and gives the ERROR's body. */
export async function refusedLogin(client: StompClient, headers: Record<string, string> = {}) {
  client.write("CONNECT", { "accept-version": "1.2", ...headers });
  return (await client.error("authentication failed")).text;
}
