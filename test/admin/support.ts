import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import process from "node:process";
import type { TestContext } from "node:test";
import type { LaunchOptions } from "../../src/server/launch.ts";
import type { SettingsInput } from "../../src/server/settings.ts";
import { eventually } from "../support/eventually.ts";
import { cleanUp, startTestServer } from "../support/server.ts";

export const BACK_ENDS = ["embedded", "kubemq"] as const;

/** A test server with its management app open. */
export async function startAdmin(t: TestContext, settings: SettingsInput = {}, options: Partial<LaunchOptions> = {}) {
  const server = await startTestServer(t, { adminPort: 0, ...settings }, options);
  const base = `http://127.0.0.1:${server.ports.admin}`;
  const authorization: Record<string, string> = settings.adminToken
    ? { authorization: `Bearer ${settings.adminToken}` }
    : {};
  const request = (method: string, path: string, body?: unknown) =>
    fetch(base + path, {
      method,
      headers: { ...authorization, ...(body !== undefined && { "content-type": "application/json" }) },
      body: body === undefined || typeof body === "string" ? body : JSON.stringify(body),
    });
  /** Expects success, and gives the envelope's data. */
  const call = async (method: string, path: string, body?: unknown) => {
    const response = await request(method, path, body);
    const envelope = JSON.parse(await response.text());
    assert.deepEqual([response.status, envelope.error, envelope.error_string], [200, false, ""]);
    return envelope.data;
  };
  const refused = async (status: number, cause: RegExp, method: string, path: string, body?: unknown) => {
    const response = await request(method, path, body);
    const envelope = JSON.parse(await response.text());
    assert.match(envelope.error_string, cause);
    assert.deepEqual([response.status, envelope.error, envelope.data], [status, true, null]);
  };
  /** Sends to a channel by the name under which it is listed. */
  const send = (pattern: string, name: string, fields: object = {}) =>
    call("POST", "/api/send", { channel: { pattern, name }, ...fields });
  const metrics = async () => (await request("GET", "/metrics")).text();
  const get = (path: string) => call("GET", path);
  return Object.assign(server, { base, request, call, refused, send, metrics, get });
}

export type Admin = Awaited<ReturnType<typeof startAdmin>>;

/** `host` runs the gRPC service: the server itself, or the second one that stands in for KubeMQ behind a gateway. */
export async function startAdminOn(t: TestContext, backEnd: (typeof BACK_ENDS)[number], settings: SettingsInput = {}) {
  const host = await startAdmin(t, { grpcPort: 0, ...(backEnd === "embedded" && settings) });
  const grpcAddress = `127.0.0.1:${host.ports.grpc}`;
  const admin = backEnd === "embedded" ? host : await startAdmin(t, { kubemqAddress: grpcAddress, ...settings });
  await eventually(() => admin.broker.available);
  return { admin, host, grpcAddress };
}

/** On a gateway, KUBEMQ_TEST_ADDRESS puts a real KubeMQ behind it. */
export async function startAdminFor(t: TestContext, backEnd: (typeof BACK_ENDS)[number], settings: SettingsInput = {}) {
  const kubemqAddress = backEnd === "kubemq" && process.env.KUBEMQ_TEST_ADDRESS;
  if (!kubemqAddress) return (await startAdminOn(t, backEnd, settings)).admin;
  const admin = await startAdmin(t, { kubemqAddress, ...settings });
  await eventually(() => admin.broker.available);
  return admin;
}

export async function bodiesIn(admin: Admin, queue: string): Promise<string[]> {
  return (await admin.get(`/api/channels/queues/${queue}/messages?limit=1000`)).messages.map(({ body }) => body);
}

/** Makes a dead letter of each body, with its reason. */
export async function kill(admin: Admin, queue: string, reasons: Record<string, string>, headers = {}) {
  const worker = await admin.connect();
  await worker.subscribe(`/queue/${queue}`, { ack: "client-individual" });
  for (const [body, reason] of Object.entries(reasons)) {
    await worker.send(`/queue/${queue}`, body, headers);
    await worker.nack(await worker.message(), { requeue: "false", "stompgate-reason": reason });
  }
  await worker.call("DISCONNECT");
}

export async function openSocket(t: TestContext, port: number | undefined) {
  const socket = net.connect({ port: port as number, host: "127.0.0.1" }).on("error", () => {});
  cleanUp(t, () => socket.destroy());
  const closed = new Promise((resolve) => socket.once("close", resolve));
  await once(socket, "connect");
  return { socket, closed };
}

/** Sends bytes that no HTTP client would, and gives all that comes back before the close. */
export async function rawExchange(t: TestContext, port: number | undefined, bytes: string) {
  const { socket, closed } = await openSocket(t, port);
  let answer = "";
  socket.setEncoding("utf8").on("data", (text) => {
    answer += text;
  });
  socket.write(bytes);
  await closed;
  return answer;
}
