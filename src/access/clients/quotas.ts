// The limits on connections. STOMP and gRPC each have their own `ConnectionQuotas`, and so are counted apart.

import type { Tenant } from "../gatekeeper.ts";

/** Each is 0 for no limit. */
export interface ConnectionLimits {
  readonly maxConnections: number;
  readonly maxConnectionsPerAddress: number;
  readonly maxConnectionsPerIdentity: number;
}

/** How long a new socket has for its handshake. Otherwise silent sockets could fill the quotas for ever. */
export const HANDSHAKE_MS = 30_000;

/**
 * A STOMP socket beyond a limit is kept until its CONNECT can be answered with an ERROR, and so is one that is closing.
 * The server, and each address, may have this many such sockets. Any more are dropped at accept.
 */
const MAX_EXTRA_SOCKETS = 1024;
const MAX_EXTRA_SOCKETS_PER_ADDRESS = 32;

const FULL = {
  server: "The server has its N connections (CONNECTORS_STOMP_MAX_CONNECTIONS). Try again later.",
  address: "This address has its N connections (STOMPGATE_MAX_CONNECTIONS_PER_ADDRESS). Close one first.",
  identity: "This identity has its N connections (STOMPGATE_MAX_CONNECTIONS_PER_IDENTITY). Close one first.",
  host: "This virtual host has its N connections (max-connections in the definitions). Try again later.",
  user: "This user has its N connections (max-connections in the definitions). Close one first.",
};

/** The quotas that an operator sets, and a client is told about. */
export type StatedQuota = keyof typeof FULL;
type QuotaName = StatedQuota | "server sockets" | "address sockets";

export class ConnectionQuotas {
  readonly limits: Readonly<Partial<Record<QuotaName, number>>>;
  /** The number of connections, by quota and holder. Only `QuotaShare` changes it. */
  readonly counts = new Map<string, number>();

  constructor({ maxConnections, maxConnectionsPerAddress, maxConnectionsPerIdentity }: ConnectionLimits) {
    this.limits = {
      server: maxConnections,
      address: maxConnectionsPerAddress,
      identity: maxConnectionsPerIdentity,
      "server sockets": maxConnections && maxConnections + MAX_EXTRA_SOCKETS,
      "address sockets": maxConnectionsPerAddress && maxConnectionsPerAddress + MAX_EXTRA_SOCKETS_PER_ADDRESS,
    };
  }
}

/** The places that one connection has taken in the quotas. Taking or giving back a place twice does nothing. */
export class QuotaShare {
  readonly #quotas: ConnectionQuotas;
  readonly #taken = new Map<string, QuotaName>();

  constructor(quotas: ConnectionQuotas) {
    this.#quotas = quotas;
  }

  /** Returns false if the holder, an address or an identity, is at its limit. The holder "" is never counted. */
  take(quota: QuotaName, holder = "all", limit = this.#quotas.limits[quota] || undefined): boolean {
    const { counts } = this.#quotas;
    const key = `${quota} ${holder}`;
    if (limit === undefined || holder === "" || this.#taken.has(key)) return true;
    const count = counts.get(key) ?? 0;
    if (count >= limit) return false;
    counts.set(key, count + 1);
    this.#taken.set(key, quota);
    return true;
  }

  /** Takes the places that depend on the login. If one is full, returns what to tell the client. */
  takeFor({ identity, host, maxConnections }: Tenant): string | undefined {
    if (!this.take("identity", identity)) return this.whyFull("identity");
    for (const [quota, holder] of [
      ["host", host],
      ["user", identity],
    ] as const) {
      // These are counted even with no limit, because a reload can set one.
      const limit = maxConnections[quota] ?? Number.POSITIVE_INFINITY;
      if (!this.take(quota, holder, limit)) return this.whyFull(quota, limit);
    }
    return undefined;
  }

  giveBack(...quotas: QuotaName[]): void {
    const { counts } = this.#quotas;
    for (const [key, quota] of this.#taken) {
      if (!quotas.includes(quota)) continue;
      this.#taken.delete(key);
      const left = (counts.get(key) as number) - 1;
      if (left > 0) counts.set(key, left);
      else counts.delete(key);
    }
  }

  /** What to tell a client for which `take` returned false. */
  whyFull(quota: StatedQuota, limit = this.#quotas.limits[quota]): string {
    return FULL[quota].replace(" N ", ` ${limit} `);
  }
}
