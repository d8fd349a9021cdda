import { type TestContext, test } from "node:test";
import type { LaunchOptions } from "../../src/server/launch.ts";
import type { SettingsInput } from "../../src/server/settings.ts";
import { eventually } from "./eventually.ts";
import { KUBEMQ_BACKENDS } from "./kubemq-backends.ts";
import { runtimeName } from "./runtime.ts";
import { startTestServer, type TestServer, uniqueName } from "./server.ts";

export interface Wire {
  t: TestContext;
  embedded: boolean;
  /** A channel name of this test's own. */
  name: string;
  /** `grpcAddress` is where a responder joins. */
  start(settings?: SettingsInput, options?: Partial<LaunchOptions>): Promise<TestServer & { grpcAddress: string }>;
}

/**
 * What a session does in front of KubeMQ is the same on every runtime, and the broker contract and test/gateway try
 * each one's HTTP/2. So Deno and Node repeat these tests through the gateway only when asked, as CI does.
 */
const THROUGH_GATEWAY = runtimeName === "bun" || process.env.TEST_EVERY_BACK_END || process.env.KUBEMQ_TEST_ADDRESS;

/** Registers a test once for each back end. */
export function wireTest(title: string, body: (wire: Wire) => Promise<void>) {
  register(title, body, THROUGH_GATEWAY ? KUBEMQ_BACKENDS : []);
}

/** For what the session decides before any back end hears of it. */
export function sessionTest(title: string, body: (wire: Wire) => Promise<void>) {
  register(title, body, []);
}

function register(title: string, body: (wire: Wire) => Promise<void>, gateways: typeof KUBEMQ_BACKENDS) {
  for (const backend of [undefined, ...gateways]) {
    test(`${title} [${backend?.name ?? "embedded"}]`, (t) =>
      body({
        t,
        embedded: !backend,
        name: uniqueName(),
        async start(settings = {}, options = {}) {
          const kubemqAddress = await backend?.start(t);
          const server = await startTestServer(t, { kubemqAddress, grpcPort: 0, ...settings }, options);
          await eventually(() => server.broker.available);
          return Object.assign(server, { grpcAddress: kubemqAddress ?? `127.0.0.1:${server.ports.grpc}` });
        },
      }));
  }
}

export const texts = (frames: { text: string }[]) => frames.map(({ text }) => text);

/** "1" to "count". */
export const numbers = (count: number, from = 1) => Array.from({ length: count }, (_, index) => String(from + index));

/** Sends without waiting for each receipt. */
export async function sendAll(
  client: Awaited<ReturnType<TestServer["connect"]>>,
  destination: string,
  bodies: string[],
) {
  for (const body of bodies) client.write("SEND", { destination }, body);
  await client.sync();
}
