import type { Login } from "../access/gatekeeper.ts";
import type { TerminateTls } from "../access/network/listener.ts";
import type { Access } from "../access/open.ts";
import type { Broker, ClientBroker } from "../broker/broker.ts";
import type { Clock } from "../broker/clock.ts";
import type { ConnectionDirectory } from "../broker/management/connections.ts";
import type { GroupStatus } from "../broker/management/group.ts";
import type { Exchanges } from "../routing/exchanges.ts";
import type { SessionServices, SessionSettings } from "../session/services.ts";
import type { Monitor } from "../telemetry/monitor.ts";
import type { ServerHistory } from "./history/history.ts";
import type { HttpExchange } from "./http/peers.ts";
import type { Setting, Shape } from "./shapes/index.ts";

/** How a request has come. */
export interface AdminArrival {
  /** Absent in an application's own server. */
  readonly exchange?: HttpExchange | undefined;
  /** The application's own check has passed: true gives full control, and a login has the roles that the files give. */
  readonly authorized?: true | Login | undefined;
}

/** The server, as the management app sees it. */
export interface AdminOptions extends Pick<SessionServices, "proxies" | "budget" | "clock" | "version"> {
  readonly access: Access;
  readonly broker: Broker;
  readonly hosts: {
    readonly definitions: { readonly hosts: ReadonlyMap<string, unknown>; readonly router: Exchanges };
    viewOf(host: string): ClientBroker;
  };
  /** Resolves if the storage is lost for good. */
  readonly lost: Promise<Error>;
  /** The STOMP connections. */
  readonly connections: ConnectionDirectory & { readonly draining: boolean };
  readonly grpcConnections: ConnectionDirectory;
  readonly history: ServerHistory;
  /** Absent outside a group. A standby's `broker` is an empty one in memory, which no route may reach. */
  readonly group?: { readonly isActive: boolean; status(): GroupStatus; isLevel(): boolean } | undefined;
  /** The sessions' own services, so that a message from the API is read exactly as a SEND would be. */
  readonly services: SessionServices;
  readonly tlsTerminator: TerminateTls;
  readonly monitor: Monitor;
  /** The clock for the app's own waits and deadlines. `clock` gives the dates. */
  readonly outsideClock: Clock;
  readonly settings: SessionSettings & {
    readonly adminToken?: string | undefined;
    readonly storeRetentionHours: number;
    readonly storeMaxBytes: number;
    readonly defaultVhost: readonly string[];
  };
  readonly settingsInForce: Shape<typeof Setting>[];
  readonly runtime: string;
}

/** If not, whoever reaches the app has full control. */
export function needsCredentials({ settings, access }: Pick<AdminOptions, "settings" | "access">): boolean {
  return Boolean(settings.adminToken) || access.givesRoles;
}
