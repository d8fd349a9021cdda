import { Quota } from "../access/network/quota.ts";
import type { Clock } from "../broker/clock.ts";
import { ConnectionDirectory } from "../broker/management/connections.ts";
import { TextTable } from "../codec/parser/text-table.ts";
import type { Admission, Admit } from "./connection.ts";
import { ProtocolError } from "./errors.ts";
import { ForeignFeatures } from "./foreign-features.ts";
import { DefaultHeaders } from "./headers/defaults.ts";
import { vocabularyFor } from "./headers/vocabulary.ts";
import { ConnectionSlot, type Quotas, type SlotRegistry } from "./lifecycle/connection-slot.ts";
import { BufferPool } from "./output/buffer-pool.ts";
import { SharedEvents } from "./output/shared-events.ts";
import type { SessionDependencies, SessionServices } from "./services.ts";
import type { Session } from "./session.ts";

/** Sockets beyond the limit, which wait to be told so or are closing. Any more are dropped at accept. */
const MAX_EXTRA_SOCKETS = 1024;
/** The same for one address, where those have a limit. */
const MAX_EXTRA_SOCKETS_PER_ADDRESS = 32;
const MAX_ROUTES = 16_384;
const MAX_HEADER_NAMES = 256;
/** At shutdown, how long clients have to read their last frames once their receipts are written. */
const DRAIN_LINGER_MS = 1000;

const NO_LIMIT = new Quota(0);
const NO_QUOTAS: Quotas = { server: NO_LIMIT, address: NO_LIMIT, identity: NO_LIMIT, sockets: NO_LIMIT };
const TURNED_AWAY: Admission = {
  isFromProxy: false,
  start: (connection) => connection.destroy(),
  abandon() {},
  report() {},
};

/** All the STOMP connections of one server, on every listener. */
export class Sessions extends ConnectionDirectory<Session> implements SlotRegistry {
  readonly services: SessionServices;
  readonly slots = new Set<ConnectionSlot>();
  draining = false;
  readonly #quotas: Quotas;
  /** Those of the application itself, which no limit counts. */
  readonly #ownSlots = new Set<ConnectionSlot>();
  /** Keeps ids, and so message ids, apart across restarts and gateways. */
  readonly #idPrefix = Math.floor(36 ** 7 * (1 + 35 * Math.random())).toString(36);
  #accepted = 0;
  #onEmpty: (() => void) | undefined;

  constructor(dependencies: SessionDependencies) {
    super();
    const { settings, clock } = dependencies;
    const perAddress = settings.maxConnectionsPerAddress;
    this.#quotas = {
      server: new Quota(settings.maxConnections),
      address: new Quota(perAddress),
      identity: new Quota(settings.maxConnectionsPerIdentity),
      sockets: new Quota(perAddress && perAddress + MAX_EXTRA_SOCKETS_PER_ADDRESS),
    };
    const typedRoutes = settings.routingTypes ? MAX_ROUTES : 1;
    this.services = {
      ...dependencies,
      pool: new BufferPool(),
      routes: {
        usual: new TextTable(MAX_ROUTES),
        queues: new TextTable(typedRoutes),
        events: new TextTable(typedRoutes),
      },
      vocabulary: vocabularyFor(settings),
      foreignFeatures: new ForeignFeatures(settings, dependencies.broker.queueRules),
      defaultHeaders: settings.stampsMessages ? new DefaultHeaders(clock) : undefined,
      headerNames: new TextTable(MAX_HEADER_NAMES),
      sharedEvents: new SharedEvents(dependencies.budget.open({})),
    };
  }

  readonly admit: Admit = (destroy, host) => {
    const { maxConnections } = this.services.settings;
    const sockets = this.slots.size - this.#ownSlots.size;
    if (this.draining || (maxConnections > 0 && sockets >= maxConnections + MAX_EXTRA_SOCKETS)) {
      destroy();
      return TURNED_AWAY;
    }
    const slot = this.#newSlot(this.#quotas, destroy);
    slot.arriveFrom(host);
    return slot;
  };

  /** For the application's own connections. Gives nothing once the server is stopping. */
  admitOwn(destroy: () => void): ConnectionSlot | undefined {
    if (this.draining) return undefined;
    const slot = this.#newSlot(NO_QUOTAS, destroy);
    this.#ownSlots.add(slot);
    return slot;
  }

  /** Call after the policy has changed. */
  resumeSubscriptions(): void {
    for (const session of this.open.values()) session.resumeSubscriptions();
  }

  /** Ends every connection: receipts first, then an ERROR that says why. `clock` limits the wait for their reading it. */
  async drain(clock: Clock): Promise<void> {
    this.draining = true;
    const error = new ProtocolError("server shutting down", "The server is stopping. Connect again shortly.");
    for (const slot of this.slots) slot.dismiss(error);
    const receiptsOf = ({ session }: ConnectionSlot): Promise<void> =>
      new Promise((resolve) => (session ? session.receipts.afterwards(resolve) : resolve()));
    await Promise.all([...this.slots].map(receiptsOf));
    if (this.slots.size === 0) return;
    const cancel = clock.after(DRAIN_LINGER_MS, () => {
      for (const slot of this.slots) slot.destroy();
    });
    await new Promise<void>((resolve) => {
      this.#onEmpty = resolve;
    });
    cancel();
  }

  recordClose(session: Session, reason: string, detail: string): void {
    const status = session.status();
    this.open.delete(status.id);
    // A health probe opens a socket and says nothing; it would crowd out what operators look for.
    if (status.bytesIn === 0 && reason === "connection lost") return;
    this.remember({ ...status, closedAt: this.services.clock.now(), reason, detail });
    const fields = { connection: status.id, client_id: status.clientId, remote_addr: status.remoteAddress };
    this.services.telemetry.audit("client.disconnected", { ...fields, reason, detail: detail || undefined });
  }

  forget(slot: ConnectionSlot): void {
    this.slots.delete(slot);
    this.#ownSlots.delete(slot);
    if (this.slots.size === 0) this.#onEmpty?.();
  }

  #newSlot(quotas: Quotas, destroy: () => void): ConnectionSlot {
    const slot = new ConnectionSlot(this, quotas, this.#idPrefix + (++this.#accepted).toString(36), destroy);
    this.slots.add(slot);
    return slot;
  }
}
