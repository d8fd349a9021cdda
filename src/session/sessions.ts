import { Quota } from "../access/quota.ts";
import type { Clock } from "../broker/clock.ts";
import { ConnectionDirectory } from "../broker/connections.ts";
import { TextTable } from "../codec/text-table.ts";
import type { Admission, Admit } from "./connection.ts";
import { ProtocolError } from "./errors.ts";
import { ForeignFeatures } from "./foreign-features.ts";
import { KeptEvents } from "./kept-events.ts";
import { BufferPool } from "./output/buffer-pool.ts";
import { Place, type PlaceKeeper, type Quotas } from "./place.ts";
import type { Services, Surroundings } from "./services.ts";
import type { Session } from "./session.ts";
import { Stamps } from "./stamps.ts";
import { vocabularyFor } from "./tags.ts";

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
export class Sessions extends ConnectionDirectory<Session> implements PlaceKeeper {
  readonly services: Services;
  readonly places = new Set<Place>();
  draining = false;
  readonly #quotas: Quotas;
  /** Those of the application itself, which no limit counts. */
  readonly #ownPlaces = new Set<Place>();
  /** Keeps ids, and so message ids, apart across restarts and gateways. */
  readonly #idPrefix = Math.floor(36 ** 7 * (1 + 35 * Math.random())).toString(36);
  #accepted = 0;
  #onEmpty: (() => void) | undefined;

  constructor(surroundings: Surroundings) {
    super();
    const { settings, clock } = surroundings;
    const perAddress = settings.maxConnectionsPerAddress;
    this.#quotas = {
      server: new Quota(settings.maxConnections),
      address: new Quota(perAddress),
      identity: new Quota(settings.maxConnectionsPerIdentity),
      sockets: new Quota(perAddress && perAddress + MAX_EXTRA_SOCKETS_PER_ADDRESS),
    };
    const typedRoutes = settings.routingTypes ? MAX_ROUTES : 1;
    this.services = {
      ...surroundings,
      pool: new BufferPool(),
      routes: {
        usual: new TextTable(MAX_ROUTES),
        queues: new TextTable(typedRoutes),
        events: new TextTable(typedRoutes),
      },
      vocabulary: vocabularyFor(settings),
      foreignFeatures: new ForeignFeatures(settings, surroundings.broker.queueRules),
      stamps: settings.stampsMessages ? new Stamps(clock) : undefined,
      headerNames: new TextTable(MAX_HEADER_NAMES),
      keptEvents: new KeptEvents(surroundings.budget.open({})),
    };
  }

  readonly admit: Admit = (destroy, host) => {
    const { maxConnections } = this.services.settings;
    const sockets = this.places.size - this.#ownPlaces.size;
    if (this.draining || (maxConnections > 0 && sockets >= maxConnections + MAX_EXTRA_SOCKETS)) {
      destroy();
      return TURNED_AWAY;
    }
    const place = this.#newPlace(this.#quotas, destroy);
    place.arriveFrom(host);
    return place;
  };

  /** For the application's own connections. Gives nothing once the server is stopping. */
  admitOwn(destroy: () => void): Place | undefined {
    if (this.draining) return undefined;
    const place = this.#newPlace(NO_QUOTAS, destroy);
    this.#ownPlaces.add(place);
    return place;
  }

  /** Call after the policy has changed. */
  resumeSubscriptions(): void {
    for (const session of this.open.values()) session.resumeSubscriptions();
  }

  /** Ends every connection: receipts first, then an ERROR that says why. `clock` limits the wait for their reading it. */
  async drain(clock: Clock): Promise<void> {
    this.draining = true;
    const error = new ProtocolError("server shutting down", "The server is stopping. Connect again shortly.");
    for (const place of this.places) place.dismiss(error);
    const receiptsOf = ({ session }: Place): Promise<void> =>
      new Promise((resolve) => (session ? session.receipts.afterwards(resolve) : resolve()));
    await Promise.all([...this.places].map(receiptsOf));
    if (this.places.size === 0) return;
    const cancel = clock.after(DRAIN_LINGER_MS, () => {
      for (const place of this.places) place.destroy();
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

  forget(place: Place): void {
    this.places.delete(place);
    this.#ownPlaces.delete(place);
    if (this.places.size === 0) this.#onEmpty?.();
  }

  #newPlace(quotas: Quotas, destroy: () => void): Place {
    const place = new Place(this, quotas, this.#idPrefix + (++this.#accepted).toString(36), destroy);
    this.places.add(place);
    return place;
  }
}
