import type { Gatekeeper } from "../../access/gatekeeper.ts";
import type { TrustedProxies } from "../../access/network/addresses.ts";
import type { TerminateTls } from "../../access/network/listener.ts";
import type { HostBroker } from "../../broker/broker.ts";
import type { Clock } from "../../broker/clock.ts";
import type { LogWriter } from "../../broker/log.ts";
import type { ConnectionDirectory } from "../../broker/management/connections.ts";
import type { ClientBudget } from "../../broker/sharing/budget.ts";
import type { Scheduler } from "../../broker/sharing/scheduler.ts";

export type GrpcAuditEvent =
  "auth.success" | "auth.failure" | "access.denied" | "publish.error" | "subscription.error" | "rpc.timeout";

/** The part of the telemetry that the service reports to. */
export interface Reporter {
  readonly log: LogWriter;
  readonly counters: { droppedEvents: number; readonly grpc: Record<"sent" | "delivered" | "settled", number> };
  audit(event: GrpcAuditEvent, fields: Readonly<Record<string, string | number>>): void;
  warn(kind: "losing events", client: { id: string; clientId: string; remoteAddress: string }, channel: string): void;
}

export interface ServiceOptions {
  readonly broker: HostBroker;
  readonly gatekeeper: Gatekeeper;
  readonly proxies: TrustedProxies;
  readonly tlsTerminator: TerminateTls;
  readonly reporter: Reporter;
  /** Where the service lists its clients. */
  readonly directory: ConnectionDirectory;
  readonly budget: ClientBudget;
  readonly scheduler: Scheduler;
  readonly clock: Clock;
  /** For the waits for a socket to close and for the disk. */
  readonly outsideClock: Clock;
  readonly settings: {
    /** These three count gRPC connections apart from STOMP's. 0 is no limit. */
    readonly maxConnections: number;
    readonly maxConnectionsPerAddress: number;
    readonly maxConnectionsPerIdentity: number;
    readonly stampUser: boolean;
    readonly maxBodySize: number;
  };
  /** One encoded request. */
  readonly maxMessageBytes: number;
  readonly version: string;
}
