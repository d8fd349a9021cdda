import type { ClientNames } from "../../access/clients/admitted-client.ts";
import type { Auditor } from "../../access/clients/audit.ts";
import type { ConnectionLimits } from "../../access/clients/quotas.ts";
import type { Enter, Gatekeeper } from "../../access/gatekeeper.ts";
import type { TrustedProxies } from "../../access/network/addresses.ts";
import type { TerminateTls } from "../../access/network/listener.ts";
import type { ClientBroker, HostBroker } from "../../broker/broker.ts";
import type { Clock } from "../../broker/clock.ts";
import type { LogWriter } from "../../broker/log.ts";
import type { ConnectionDirectory } from "../../broker/management/connections.ts";
import type { ClientBudget } from "../../broker/sharing/budget.ts";
import type { Scheduler } from "../../broker/sharing/scheduler.ts";

/** The part of the telemetry that the service reports to. */
export interface Reporter extends Auditor {
  readonly log: LogWriter;
  readonly counters: {
    droppedEvents: number;
    readonly grpc: Record<"sent" | "refused" | "delivered" | "settled", number>;
  };
  warn(kind: "losing events", client: ClientNames & Record<"givenId" | "vhost", string>, channel: string): void;
}

export type ServedBroker = ClientBroker & Pick<HostBroker, "pendingRequest">;

export interface ServiceOptions {
  readonly gatekeeper: Gatekeeper;
  readonly enter: Enter<ServedBroker>;
  readonly proxies: TrustedProxies;
  readonly tlsTerminator: TerminateTls;
  readonly reporter: Reporter;
  /** Where the service lists its clients. */
  readonly directory: ConnectionDirectory;
  readonly budget: ClientBudget;
  readonly scheduler: Scheduler;
  readonly clock: Clock;
  /** Times the waits for a socket to close and for the disk, which a test's `clock` cannot hurry. */
  readonly outsideClock: Clock;
  readonly settings: ConnectionLimits & { readonly stampUser: boolean; readonly maxBodySize: number };
  /** The size limit for one encoded request. */
  readonly maxMessageBytes: number;
  readonly version: string;
}
