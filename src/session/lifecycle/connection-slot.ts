import { formatAddress, sourceOf } from "../../access/network/addresses.ts";
import type { Address } from "../../access/network/listener.ts";
import { readProxyHeader } from "../../access/network/proxy-header.ts";
import type { Quota } from "../../access/network/quota.ts";
import type { Cancel } from "../../broker/clock.ts";
import type { Admission, Connection } from "../connection.ts";
import { ProtocolError } from "../errors.ts";
import type { SessionServices } from "../services.ts";
import { Session, type SessionSlot } from "../session.ts";

const CONNECT_DEADLINE_MS = 30_000;

/** The limits on connections. */
export interface Quotas {
  readonly server: Quota;
  readonly address: Quota;
  readonly identity: Quota;
  /** By address too: its connections, and the sockets that wait to be refused or are closing. */
  readonly sockets: Quota;
}

const FULL = {
  server: "The server has its N connections (CONNECTORS_STOMP_MAX_CONNECTIONS). Try again later.",
  address: "This address has its N connections (STOMPGATE_MAX_CONNECTIONS_PER_ADDRESS). Close one first.",
  identity: "This identity has its N connections (STOMPGATE_MAX_CONNECTIONS_PER_IDENTITY). Close one first.",
};

/** The server's record of its sockets. */
export interface SlotRegistry {
  readonly services: SessionServices;
  readonly slots: ReadonlySet<ConnectionSlot>;
  readonly open: Map<string, Session>;
  recordClose(session: Session, reason: string, detail: string): void;
  forget(slot: ConnectionSlot): void;
}

/** One socket, from accept until it is freed. */
export class ConnectionSlot implements Admission, SessionSlot {
  readonly id: string;
  readonly destroy: () => void;
  isFromProxy = false;
  session: Session | undefined;
  readonly #server: SlotRegistry;
  readonly #quotas: Quotas;
  readonly #cancelDeadline: Cancel;
  /** The functions that give back what it has taken. */
  readonly #taken: Partial<Record<keyof Quotas, (() => void) | undefined>> = {};
  /** Not known until a proxy has named its client. */
  #source: string | undefined;

  constructor(server: SlotRegistry, quotas: Quotas, id: string, destroy: () => void) {
    this.#server = server;
    this.#quotas = quotas;
    this.id = id;
    this.destroy = destroy;
    this.#cancelDeadline = server.services.clock.after(CONNECT_DEADLINE_MS, () =>
      this.dismiss(
        new ProtocolError(
          "connect timeout",
          `No CONNECT frame arrived within ${CONNECT_DEADLINE_MS / 1000} s. A frame ends with a blank line and a NUL.`,
        ),
      ),
    );
  }

  /** Counts it from accept, if there is room. */
  arriveFrom(host: string): void {
    this.isFromProxy = this.#server.services.proxies.has(host);
    if (this.isFromProxy) this.#take("server", "all");
    else this.#locate(host);
  }

  start(connection: Connection): void {
    // On the other ports, the header comes before the transport's own handshake.
    if (this.isFromProxy && connection.transport === "tcp") void this.#openBehindProxy(connection);
    else this.#open(connection);
  }

  abandon(): void {
    this.#uncount();
    this.release();
  }

  report(mismatch: string, remote: Address): void {
    const fields = { connection: this.id, remote_addr: formatAddress(remote), detail: mismatch };
    this.#server.services.telemetry.audit("client.misdirected", fields);
  }

  /** Ends the socket, with an ERROR if it has come far enough to read one. */
  dismiss(error: ProtocolError): void {
    if (this.session) this.session.fail(error);
    else this.#drop();
  }

  requireRoom(): void {
    this.#cancelDeadline();
    this.#require("address", this.#source ?? "");
    this.#require("server", "all");
  }

  requireRoomFor(identity: string): void {
    this.#require("identity", identity);
  }

  noteClosing(reason: string, detail: string): void {
    this.#uncount();
    if (this.session) this.#server.recordClose(this.session, reason, detail);
  }

  release(): void {
    this.#giveBack("sockets");
    this.#server.forget(this);
  }

  async #openBehindProxy(connection: Connection): Promise<void> {
    const proxied = await behindProxy(connection).catch(({ message }: Error) =>
      this.report(message, connection.remote),
    );
    if (proxied) this.#open(proxied);
    else this.#drop();
  }

  #open(connection: Connection): void {
    const { slots, services, open } = this.#server;
    if (this.#source === undefined && slots.has(this)) this.#locate(connection.remote.host);
    if (slots.has(this)) {
      this.session = new Session(services, connection, this);
      open.set(this.id, this.session);
    } else connection.destroy();
  }

  /** An address that is over its limit takes none of the server's room. */
  #locate(host: string): void {
    this.#source = sourceOf(host);
    if (!this.#take("sockets", this.#source)) this.#drop();
    else if (this.#take("address", this.#source)) this.#take("server", "all");
    else this.#giveBack("server");
  }

  #drop(): void {
    this.abandon();
    this.destroy();
  }

  #require(quota: keyof typeof FULL, holder: string): void {
    if (this.#take(quota, holder)) return;
    throw new ProtocolError("connection limit reached", FULL[quota].replace(" N ", ` ${this.#quotas[quota].limit} `));
  }

  #take(quota: keyof Quotas, holder: string): boolean {
    this.#taken[quota] ??= this.#quotas[quota].take(holder);
    return this.#taken[quota] !== undefined;
  }

  #giveBack(quota: keyof Quotas): void {
    this.#taken[quota]?.();
    this.#taken[quota] = undefined;
  }

  #uncount(): void {
    this.#cancelDeadline();
    for (const quota of ["server", "address", "identity"] as const) this.#giveBack(quota);
  }
}

/** What follows the PROXY header of a plain connection, from the client that it names. Nothing, if it ended first. */
async function behindProxy(connection: Connection): Promise<Connection | undefined> {
  const reader = connection.readable.getReader();
  const opening = await readProxyHeader(async () => (await reader.read()).value);
  if (!opening) return undefined;
  const source: UnderlyingDefaultSource = {
    start: (controller) => (opening.rest.length > 0 ? controller.enqueue(opening.rest) : undefined),
    async pull(controller) {
      const { value } = await reader.read();
      if (value) controller.enqueue(value);
      else controller.close();
    },
  };
  return {
    transport: connection.transport,
    remote: opening.client ?? connection.remote,
    readable: new ReadableStream(source, { highWaterMark: 0 }),
    writable: connection.writable,
    destroy: () => connection.destroy(),
  };
}

type UnderlyingDefaultSource = Record<
  "start" | "pull",
  (controller: ReadableStreamDefaultController<Uint8Array>) => void
>;
