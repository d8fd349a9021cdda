import type { TrustedProxies } from "../access/network/addresses.ts";
import type { TerminateTls } from "../access/network/listener.ts";
import type { Broker } from "../broker/broker.ts";
import type { Clock } from "../broker/clock.ts";
import type { ConnectionDirectory } from "../broker/management/connections.ts";
import type { SessionServices } from "../session/services.ts";
import type { Monitor } from "../telemetry/monitor.ts";
import type { ServerHistory } from "./history/history.ts";
import type { HttpExchange } from "./http/peers.ts";
import type { Setting, Shape } from "./shapes/index.ts";

/** How a request has come. */
export interface AdminArrival {
  /** Absent in an application's own server. */
  readonly exchange?: HttpExchange | undefined;
  /** The application's own check has passed, which stands in for the token. */
  readonly isAuthorized?: boolean;
}

/** The server, as the management app sees it. */
export interface AdminOptions {
  readonly broker: Broker;
  /** Resolves if the storage is lost for good. */
  readonly lost: Promise<Error>;
  /** Those of STOMP. */
  readonly connections: ConnectionDirectory & { readonly draining: boolean };
  readonly grpcConnections: ConnectionDirectory;
  readonly history: ServerHistory;
  /** What gives a SEND its meaning. */
  readonly services: SessionServices;
  readonly proxies: TrustedProxies;
  readonly tlsTerminator: TerminateTls;
  readonly monitor: Monitor;
  readonly budget: { readonly bytes: number; readonly limit: number };
  readonly clock: Clock;
  /** For its own waits and deadlines. */
  readonly outsideClock: Clock;
  readonly settings: {
    readonly adminToken?: string | undefined;
    readonly maxConnections: number;
    readonly maxBodySize: number;
    readonly rpcTimeoutSeconds: number;
    readonly storeRetentionHours: number;
    readonly storeMaxBytes: number;
  };
  readonly settingsInForce: Shape<typeof Setting>[];
  readonly version: string;
  readonly runtime: string;
}
