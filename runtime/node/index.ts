// The package's main export, on Node's socket API, which Bun and Deno have too. All of it is a promise, so it stays small.
import type { ServerOptions } from "../../src/library/options.ts";
import { type EmbeddedServer, type RunningServer, startOn } from "../../src/library/start.ts";
import "./full-sync.ts";
import { runtime } from "./runtime.ts";

export type { PolicyRuleInput as PolicyRule } from "../../src/access/policy/policy-file.ts";
export { encodeIdentity } from "../../src/broker/channel.ts";
export { StompError, type StompRefusal } from "../../src/library/local-client.ts";
export type { AcceptOptions, User } from "../../src/library/start.ts";
export type { StreamPair } from "../../src/library/stream-connection.ts";
export type { LocalSubscription, MessageHandler, ReceivedMessage } from "../../src/library/subscribe.ts";
export type { QueueRuleInput as QueueRule } from "../../src/server/queues-file.ts";
export type { EmbeddedServer, RunningServer, ServerOptions };

type OpenPort = number | `${number}`;
type WithTcp = ServerOptions & { port?: OpenPort | undefined };
type WithWebSocket = ServerOptions & { wsPort: OpenPort };

/**
 * Starts a server in this process: by default in memory, silent, and with STOMP on a free loopback port.
 * It reads no environment variable.
 */
export function startServer(options: WithTcp & WithWebSocket): Promise<RunningServer & { readonly wsUrl: string }>;
export function startServer(options: WithWebSocket): Promise<EmbeddedServer & { readonly wsUrl: string }>;
export function startServer(options?: WithTcp): Promise<RunningServer>;
export function startServer(options?: ServerOptions): Promise<EmbeddedServer>;
export function startServer(options: ServerOptions = {}): Promise<EmbeddedServer> {
  return startOn(runtime, options);
}
