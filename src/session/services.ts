import type { ConnectionLimits } from "../access/clients/quotas.ts";
import type { Gatekeeper } from "../access/gatekeeper.ts";
import type { TrustedProxies } from "../access/network/addresses.ts";
import type { Broker } from "../broker/broker.ts";
import type { Clock } from "../broker/clock.ts";
import type { ClientBudget } from "../broker/sharing/budget.ts";
import type { Scheduler } from "../broker/sharing/scheduler.ts";
import type { Profile, ReadingSettings } from "../profiles/profile.ts";
import type { Monitor } from "../telemetry/monitor.ts";
import type { BufferPool } from "./output/buffer-pool.ts";
import type { SharedEvents } from "./output/shared-events.ts";

export interface SessionSettings extends ReadingSettings, ConnectionLimits {
  readonly rpcTimeoutSeconds: number;
  readonly rpcMaxPending: number;
  readonly maxBodySize: number;
  readonly maxSubscriptions: number;
  readonly subBuffSize: number;
  /** Whether `subBuffSize` limits the events that wait for a stalled reader. If not, only their bytes are limited. */
  readonly countsWaitingEvents: boolean;
  readonly maxTransactionFrames: number;
  readonly maxTransactionBytes: number;
  readonly maxConnectBytes: number;
  readonly stampUser: boolean;
}

/** What the rest of the server provides to the sessions. */
export interface SessionDependencies {
  readonly settings: SessionSettings;
  readonly broker: Broker;
  readonly gatekeeper: Gatekeeper;
  readonly proxies: TrustedProxies;
  readonly telemetry: Monitor;
  readonly budget: ClientBudget;
  readonly scheduler: Scheduler;
  readonly clock: Clock;
  /** The server's version, for the `server` header of CONNECTED. */
  readonly version: string;
}

/** What all the sessions of one server share. */
export interface SessionServices extends SessionDependencies {
  readonly pool: BufferPool;
  readonly profile: Profile;
  /** The first virtual host that any client named. */
  firstVirtualHost?: string | undefined;
  readonly sharedEvents: SharedEvents;
}
