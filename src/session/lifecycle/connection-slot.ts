import { type ConnectionQuotas, HANDSHAKE_MS, QuotaShare, type StatedQuota } from "../../access/clients/quotas.ts";
import type { Tenant } from "../../access/gatekeeper.ts";
import { formatAddress, sourceOf } from "../../access/network/addresses.ts";
import type { Address } from "../../access/network/listener.ts";
import { DEFAULT_HOST } from "../../broker/channel.ts";
import type { Cancel } from "../../broker/clock.ts";
import { ProtocolError } from "../../profiles/refusals.ts";
import type { Admission, Connection } from "../connection.ts";
import { Session } from "../session.ts";
import type { Sessions } from "../sessions.ts";
import { behindProxy } from "./behind-proxy.ts";

/** One STOMP socket, from accept until it is freed. */
export class ConnectionSlot implements Admission {
  readonly id: string;
  readonly destroy: () => void;
  isFromProxy = false;
  session: Session | undefined;
  readonly #server: Sessions;
  readonly #quotas: QuotaShare;
  readonly #cancelDeadline: Cancel;
  /** The address that the quotas count this socket under. Behind a proxy it is unknown until the proxy names it. */
  #source: string | undefined;

  constructor(server: Sessions, quotas: ConnectionQuotas, destroy: () => void) {
    this.#server = server;
    this.#quotas = new QuotaShare(quotas);
    this.id = server.newId();
    this.destroy = destroy;
    this.#cancelDeadline = server.services.clock.after(HANDSHAKE_MS, () =>
      this.dismiss(
        new ProtocolError(
          "connect timeout",
          `No CONNECT frame arrived within ${HANDSHAKE_MS / 1000} s. A frame ends with a blank line and a NUL.`,
        ),
      ),
    );
  }

  /** Counts the socket in the quotas that have room. A full quota is tried again, and reported, at its CONNECT. */
  arriveFrom(host: string): void {
    if (this.#server.draining || !this.#quotas.take("server sockets")) this.#drop();
    else if (this.#server.services.proxies.has(host)) {
      this.isFromProxy = true;
      this.#quotas.take("server");
    } else this.#countUnderAddress(host);
  }

  start(connection: Connection): void {
    // With TLS or WebSocket the PROXY header precedes the transport's handshake, so the runtime has already read it.
    if (this.isFromProxy && connection.transport === "tcp") void this.#openBehindProxy(connection);
    else this.#open(connection);
  }

  abandon(): void {
    this.#stopCounting();
    this.release();
  }

  report(mismatch: string, remote: Address): void {
    const fields = { connection: this.id, remote_addr: formatAddress(remote), detail: mismatch };
    this.#server.services.telemetry.audit("client.misdirected", fields);
  }

  /** Ends the socket. The client gets the ERROR if the transport's own handshake is done. */
  dismiss(error: ProtocolError): void {
    if (this.session) this.session.fail(error);
    else this.#drop();
  }

  /** Called when the CONNECT has arrived. Throws if the server or the client's address has all its connections. */
  requireRoom(): void {
    this.#cancelDeadline();
    this.#require("address", this.#source ?? "");
    this.#require("server");
  }

  /** Called after the login. Throws if that identity or its virtual host has all its connections. */
  requireRoomFor(tenant: Tenant): void {
    const full = this.#quotas.takeFor(tenant);
    if (full) throw new ProtocolError("connection limit reached", full);
  }

  noteClosing(reason: string, detail: string): void {
    this.#stopCounting();
    const last = this.#server.recordClose(this.id, reason, detail);
    if (!last) return;
    const fields = { connection: this.id, client_id: last.clientId, remote_addr: last.remoteAddress };
    const where = { given_id: last.givenId || undefined, vhost: last.vhost === DEFAULT_HOST ? undefined : last.vhost };
    this.#server.services.telemetry.audit("client.disconnected", {
      ...fields,
      ...where,
      reason,
      detail: detail || undefined,
    });
  }

  /** The socket has been freed. */
  release(): void {
    this.#quotas.giveBack("server sockets", "address sockets");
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
    if (this.#source === undefined && slots.has(this)) this.#countUnderAddress(connection.remote.host);
    if (slots.has(this)) {
      this.session = new Session(services, connection, this);
      open.set(this.id, this.session);
    } else connection.destroy();
  }

  /** Counts the socket under its client's address. If the address is full, the server's limit does not count it. */
  #countUnderAddress(host: string): void {
    this.#source = sourceOf(host);
    if (!this.#quotas.take("address sockets", this.#source)) this.#drop();
    else if (this.#quotas.take("address", this.#source)) this.#quotas.take("server");
    else this.#quotas.giveBack("server");
  }

  #drop(): void {
    this.abandon();
    this.destroy();
  }

  #require(quota: StatedQuota, holder?: string): void {
    if (!this.#quotas.take(quota, holder))
      throw new ProtocolError("connection limit reached", this.#quotas.whyFull(quota));
  }

  #stopCounting(): void {
    this.#cancelDeadline();
    this.#quotas.giveBack("server", "address", "identity", "host", "user");
  }
}
