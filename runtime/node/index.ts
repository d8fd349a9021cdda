// The package's main export, on Node's socket API, which Bun and Deno have too. All of it is a promise, so it stays small.
import { type RunningServer, type ServerOptions, startOn } from "../../src/library.ts";
import { runtime } from "./runtime.ts";

export type { RunningServer, ServerOptions };

/**
 * Starts a server in this process: by default in memory, silent, and with STOMP on a free loopback port.
 * It reads no environment variable.
 */
export function startServer(options: ServerOptions = {}): Promise<RunningServer> {
  return startOn(runtime, options);
}
