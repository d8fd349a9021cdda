import type { Cancel } from "../broker/clock.ts";
import type { Admission, Connection } from "./connection.ts";
import { ProtocolError } from "./errors.ts";
import type { Services } from "./services.ts";
import { type Seat, Session } from "./session.ts";

const CONNECT_DEADLINE_MS = 30_000;

/** The server's record of its sockets. */
export interface PlaceKeeper {
  readonly services: Services;
  readonly places: ReadonlySet<Place>;
  readonly open: Map<string, Session>;
  counted: number;
  recordClose(session: Session, reason: string, detail: string): void;
  forget(place: Place): void;
}

/** One socket, from accept until it is freed. */
export class Place implements Admission, Seat {
  readonly id: string;
  readonly destroy: () => void;
  session: Session | undefined;
  readonly #server: PlaceKeeper;
  readonly #cancelDeadline: Cancel;
  #counted = false;

  constructor(server: PlaceKeeper, id: string, destroy: () => void) {
    this.#server = server;
    this.id = id;
    this.destroy = destroy;
    this.#count();
    this.#cancelDeadline = server.services.clock.after(CONNECT_DEADLINE_MS, () =>
      this.dismiss(
        new ProtocolError(
          "connect timeout",
          `No CONNECT frame arrived within ${CONNECT_DEADLINE_MS / 1000} s. A frame ends with a blank line and a NUL.`,
        ),
      ),
    );
  }

  start(connection: Connection): void {
    if (!this.#server.places.has(this)) {
      connection.destroy();
      return;
    }
    this.session = new Session(this.#server.services, connection, this);
    this.#server.open.set(this.id, this.session);
  }

  abandon(): void {
    this.#uncount();
    this.release();
  }

  /** Ends the socket, with an ERROR if it has come far enough to read one. */
  dismiss(error: ProtocolError): void {
    if (this.session) {
      this.session.fail(error);
      return;
    }
    this.abandon();
    this.destroy();
  }

  claim(): void {
    this.#cancelDeadline();
    if (this.#counted || this.#count()) return;
    const { maxConnections } = this.#server.services.settings;
    throw new ProtocolError(
      "connection limit reached",
      `The server has its ${maxConnections} connections (CONNECTORS_STOMP_MAX_CONNECTIONS). Try again later.`,
    );
  }

  vacate(reason: string, detail: string): void {
    this.#uncount();
    if (this.session) this.#server.recordClose(this.session, reason, detail);
  }

  release(): void {
    this.#server.forget(this);
  }

  #count(): boolean {
    const { maxConnections } = this.#server.services.settings;
    this.#counted = maxConnections === 0 || this.#server.counted < maxConnections;
    if (this.#counted) this.#server.counted++;
    return this.#counted;
  }

  #uncount(): void {
    this.#cancelDeadline();
    if (this.#counted) this.#server.counted--;
    this.#counted = false;
  }
}
