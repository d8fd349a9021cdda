import type { Gatekeeper } from "../access/gatekeeper.ts";
import type { Broker } from "../broker/broker.ts";
import type { ClientBudget } from "../broker/budget.ts";
import type { Clock } from "../broker/clock.ts";
import type { Scheduler } from "../broker/scheduler.ts";
import type { TextTable } from "../codec/text-table.ts";
import type { Telemetry } from "../telemetry/telemetry.ts";
import type { DefaultPattern, Destination } from "./destination.ts";
import type { KeptEvents } from "./kept-events.ts";
import type { BufferPool } from "./output/buffer-pool.ts";

export interface SessionSettings {
  readonly defaultPattern: DefaultPattern;
  readonly heartbeatMs: number;
  readonly queueAckTimeoutSeconds: number;
  readonly maxAckTimeoutSeconds: number;
  readonly rpcTimeoutSeconds: number;
  readonly rpcMaxPending: number;
  readonly foreignHeaders: boolean;
  readonly echoDestination: boolean;
  readonly maxConnections: number;
  readonly maxBodySize: number;
  readonly maxSubscriptions: number;
  readonly subBuffSize: number;
}

/** The world outside the sessions. */
export interface Surroundings {
  readonly settings: SessionSettings;
  readonly broker: Broker;
  readonly gatekeeper: Gatekeeper;
  readonly telemetry: Telemetry;
  readonly budget: ClientBudget;
  readonly scheduler: Scheduler;
  readonly clock: Clock;
  /** The server's own, for CONNECTED. */
  readonly version: string;
}

/** What all the sessions of one server share. */
export interface Services extends Surroundings {
  readonly pool: BufferPool;
  /** The destinations of SENDs, parsed. Who may send there is the policy's to remember. */
  readonly routes: TextTable<Destination>;
  readonly headerNames: TextTable<string>;
  readonly keptEvents: KeptEvents;
}
