// Builds RabbitMQ's definitions. It imports nothing of the tests', so that the benchmark can use it too.
import { createHash } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";

export function definitionsFileOf(t: TestContext, definitions: object | string) {
  const folder = mkdtempSync(join(tmpdir(), "stompgate-test-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  const file = join(folder, "definitions.json");
  writeFileSync(file, typeof definitions === "string" ? definitions : JSON.stringify(definitions));
  return file;
}

/** The password is the name. */
export function user(name: string, more: object = {}, digest = "sha256") {
  const salt = Buffer.from("salt");
  const hash = Buffer.concat([salt, createHash(digest).update(salt).update(name).digest()]).toString("base64");
  return { name, password_hash: hash, hashing_algorithm: `rabbit_password_hashing_${digest}`, tags: [], ...more };
}

export const as = (login: string, host?: string) => ({ login, passcode: login, ...(host && { host }) });

export function permission(user: string, vhost: string, patterns: object = {}) {
  return { user, vhost, configure: ".*", write: ".*", read: ".*", ...patterns };
}

export function exchange(name: string, type: string, given: object = {}, more: object = {}) {
  return { name, vhost: "/", type, durable: true, auto_delete: false, internal: false, arguments: given, ...more };
}

export function queue(name: string, given: object = {}) {
  return { name, vhost: "/", durable: true, auto_delete: false, arguments: given };
}

/** A destination that begins with `>` is an exchange. */
export function binding(source: string, to: string, routing_key = "", given: object = {}) {
  const destination_type = to.startsWith(">") ? "exchange" : "queue";
  return { source, vhost: "/", destination: to.replace(/^>/, ""), destination_type, routing_key, arguments: given };
}

export function policy(pattern: string, definition: object, more: object = {}) {
  return { name: pattern, vhost: "/", pattern, "apply-to": "all", priority: 0, definition, ...more };
}

/** Puts every entry of these parts in a virtual host. */
export function inHost<T extends Record<string, object[]>>(vhost: string, parts: T) {
  const moved = Object.entries(parts).map(([part, entries]) => [part, entries.map((entry) => ({ ...entry, vhost }))]);
  return { vhosts: [{ name: vhost }], ...(Object.fromEntries(moved) as T) };
}

export function merged(...files: Record<string, object[]>[]) {
  const all: Record<string, object[]> = {};
  for (const [part, entries] of files.flatMap(Object.entries)) all[part] = [...(all[part] ?? []), ...entries];
  return all;
}

/** The account that the tests and the benchmark log in with. */
export const GUEST_IN_DEFAULT = {
  vhosts: [{ name: "/" }],
  users: [user("guest")],
  permissions: [permission("guest", "/")],
};
