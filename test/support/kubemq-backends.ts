import type { TestContext } from "node:test";
import { startAwkwardKubemq } from "./awkward-kubemq/server.ts";
import { startTestServer } from "./server.ts";

export interface KubemqBackend {
  name: string;
  /** Gives the "host:port" of a KubeMQ for this test. A real one is shared, so use `uniqueName` for channels. */
  start(t: TestContext): Promise<string>;
}

const realAddress = process.env.KUBEMQ_TEST_ADDRESS;

/** The servers to put the gateway in front of: the one that KUBEMQ_TEST_ADDRESS names, or else two of our own. */
export const KUBEMQ_BACKENDS: KubemqBackend[] = realAddress
  ? [{ name: "real", start: async () => realAddress }]
  : [
      {
        name: "service",
        start: async (t) => `127.0.0.1:${(await startTestServer(t, { port: "off", grpcPort: 0 })).ports.grpc}`,
      },
      { name: "awkward", start: async (t) => (await startAwkwardKubemq(t)).address },
    ];
