import type { ConnectionLimits } from "../access/clients/quotas.ts";
import type { Enter, Gatekeeper } from "../access/gatekeeper.ts";
import type { TrustedProxies } from "../access/network/addresses.ts";
import type { ClientBroker } from "../broker/broker.ts";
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
  readonly broker: ClientBroker;
  readonly gatekeeper: Gatekeeper;
  readonly enter: Enter;
  readonly proxies: TrustedProxies;
  readonly telemetry: Monitor;
  readonly budget: ClientBudget;
  readonly scheduler: Scheduler;
  readonly clock: Clock;
  /** The server's version, for the `server` header of CONNECTED. */
  readonly version: string;
}

/** What all the sessions of one virtual host share. Only `broker` and `profile` differ from the default host's. */
export interface SessionServices extends SessionDependencies {
  readonly pool: BufferPool;
  readonly profile: Profile;
  readonly sharedEvents: SharedEvents;
}

const byHost = new WeakMap<ClientBroker, SessionServices>();

/** The services of the virtual host that `broker` is the view of. */
export function servicesOn(broker: ClientBroker, services: SessionServices): SessionServices {
  if (broker === services.broker) return services;
  const own = byHost.get(broker) ?? { ...services, broker, profile: { ...services.profile, broker } };
  byHost.set(broker, own);
  return own;
}
