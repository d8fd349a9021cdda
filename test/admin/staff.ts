// A server whose operators have names and roles. Each one's password is its name.
import type { TestContext } from "node:test";
import { EVERY_PATTERN, policyFile } from "../access/support.ts";
import { definitionsFileOf, permission, user } from "../support/definitions.ts";
import { startAdmin } from "./support.ts";

export const ROLE_RULES: Record<string, unknown>[] = [
  { ClientID: "worker", Channel: ".*", ...EVERY_PATTERN, Read: true, Write: true },
  { ClientID: "mona", Manage: "monitor" },
  { ClientID: "ines", Manage: "inspect" },
  { ClientID: "olga", Manage: "operate" },
  { ClientID: "sam", Manage: "operate", VHost: "shop" },
];

export function startWithRoles(t: TestContext, settings = {}, options = {}) {
  const hosts = ["/", "shop", "billing"];
  const definitionsFile = definitionsFileOf(t, {
    vhosts: hosts.map((name) => ({ name })),
    users: ROLE_RULES.map(({ ClientID }) => user(ClientID as string)),
    permissions: hosts.map((host) => permission("worker", host)),
  });
  const files = { definitionsFile, policyFile: policyFile(t, ROLE_RULES) };
  return startAdmin(t, { ...files, adminToken: "s3cret", ...settings }, options);
}

export const basic = (name: string, password = name) =>
  `Basic ${Buffer.from(`${name}:${password}`).toString("base64")}`;

/** `caller` is a name, or a whole Authorization header. A tail is left after its first line. */
export async function callAs({ base }, caller: string | undefined, method: string, path: string, body?: unknown) {
  const headers = {
    ...(caller && { authorization: caller.includes(" ") ? caller : basic(caller) }),
    ...(body !== undefined && { "content-type": "application/json" }),
  };
  const response = await fetch(base + path, { method, headers, body: JSON.stringify(body) });
  const text = path.endsWith("/tail") ? String(await response.body.cancel()) : await response.text();
  return { status: response.status, text, data: text.startsWith('{"error"') ? JSON.parse(text).data : undefined };
}
