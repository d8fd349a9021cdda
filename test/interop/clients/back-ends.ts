import type { TestContext } from "node:test";
import { runStompgate, spawnServer } from "../../support/process.ts";
import { temporaryFolder } from "../../support/server.ts";

export const BACK_ENDS = ["embedded", "gateway"] as const;

/** A server process with the default settings, and the gRPC address on which SDKs reach the same messages. */
export async function startBackEnd(t: TestContext, backEnd: (typeof BACK_ENDS)[number]) {
  const start = (env: Record<string, string>) => spawnServer(t, [], { env: { STOMPGATE_HOST: "127.0.0.1", ...env } });
  const startEmbedded = async () => {
    const { ports } = await start({ STOMPGATE_DATA_DIR: temporaryFolder(t) });
    return { ports, grpcAddress: `127.0.0.1:${ports.grpc}` };
  };
  if (backEnd === "embedded") return startEmbedded();
  const grpcAddress = process.env.KUBEMQ_TEST_ADDRESS || (await startEmbedded()).grpcAddress;
  return { ports: (await start({ KUBEMQ_ADDRESS: grpcAddress })).ports, grpcAddress };
}

export type BackEnd = Awaited<ReturnType<typeof startBackEnd>>;

/** Runs a program that is killed if it outlives the test. */
export function runProgram(t: TestContext, command: string[], cwd: string, env: Record<string, string>) {
  return runStompgate(t, [], { command, cwd, env });
}
