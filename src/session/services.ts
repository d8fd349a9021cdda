import type { ConnectionLimits } from "../access/clients/quotas.ts";
import type { Gatekeeper } from "../access/gatekeeper.ts";
import type { TrustedProxies } from "../access/network/addresses.ts";
import type { Broker } from "../broker/broker.ts";
import type { Clock } from "../broker/clock.ts";
import type { ClientBudget } from "../broker/sharing/budget.ts";
import type { Scheduler } from "../broker/sharing/scheduler.ts";
import type { TextTable } from "../codec/parser/text-table.ts";
import type { Vocabulary } from "../codec/parser/vocabulary.ts";
import type { Monitor } from "../telemetry/monitor.ts";
import type { Route } from "./destinations/destination.ts";
import type { ForeignFeatures } from "./foreign-features.ts";
import type { DefaultHeaders } from "./headers/defaults.ts";
import type { BufferPool } from "./output/buffer-pool.ts";
import type { SharedEvents } from "./output/shared-events.ts";
import type { Behaviours } from "./profiles.ts";

export interface SessionSettings extends Behaviours, ConnectionLimits {
  readonly maxAckTimeoutSeconds: number;
  readonly rpcTimeoutSeconds: number;
  readonly rpcMaxPending: number;
  readonly maxBodySize: number;
  readonly maxSubscriptions: number;
  readonly subBuffSize: number;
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
  /**
   * A cache of parsed SEND destinations, keyed by the header's bytes. `destination-type` can make a name with no prefix
   * a queue or a topic, so each of those readings has its own table. Permissions are not cached here.
   */
  readonly routes: Readonly<Record<"usual" | "queues" | "events", TextTable<Route>>>;
  readonly vocabulary: Vocabulary;
  readonly foreignFeatures: ForeignFeatures;
  readonly defaultHeaders: DefaultHeaders | undefined;
  readonly headerNames: TextTable<string>;
  readonly sharedEvents: SharedEvents;
}
