import type { ServerHttp2Session } from "node:http2";
import type { Socket } from "node:net";
import { HANDSHAKE_MS, type QuotaShare } from "../../access/clients/quotas.ts";
import type { Principal } from "../../access/gatekeeper.ts";
import { formatAddress } from "../../access/network/addresses.ts";
import type { Address, ClientCertificate } from "../../access/network/listener.ts";
import { DEFAULT_HOST } from "../../broker/channel.ts";
import type { Cancel } from "../../broker/clock.ts";
import { defer } from "../../broker/confirmation.ts";
import type { ConnectionStatus, OpenConnection, SubscriptionStatus } from "../../broker/management/connections.ts";
import type { BufferAccount } from "../../broker/sharing/budget.ts";
import type { ServerCall } from "./calls/call.ts";
import type { ServiceOptions } from "./options.ts";
import { PeerTraffic } from "./traffic.ts";

/** How much a client may send on one stream beyond what we have read. */
export const STREAM_WINDOW_BYTES = 1024 * 1024;
const CONNECTION_WINDOW_BYTES = 16 * STREAM_WINDOW_BYTES;
/** How long a client that we are disconnecting gets to read the statuses of its calls. */
const CLOSE_GRACE_MS = 1000;

/** Why the server is ending a connection's calls. */
export type CloseReason = keyof typeof CLOSE_REASONS;

/**
 * What an operator reads in the list of closed connections, in the same words as for STOMP. gRPC has no DISCONNECT, so
 * a crash cannot be told from a goodbye, and both are "disconnected".
 */
export const CLOSE_REASONS = {
  shutdown: { reason: "server shutting down", detail: "the server is stopping" },
  "over budget": { reason: "limit exceeded", detail: "this client held most of STOMPGATE_MAX_BUFFERED_BYTES" },
  "no login": { reason: "connect timeout", detail: "no call logged in within 30 s of connecting" },
  withdrawn: { reason: "authentication failed", detail: "this connection's login was withdrawn" },
  operator: { reason: "closed by operator", detail: "an operator closed this connection" },
  lost: { reason: "disconnected", detail: "" },
} as const;

/** One gRPC connection, from accept until its socket is freed. Its calls share one account in the buffer budget. */
export class GrpcPeer implements OpenConnection {
  readonly id: string;
  readonly address: Address;
  readonly quotas: QuotaShare;
  readonly account: BufferAccount;
  readonly traffic: PeerTraffic;
  readonly calls = new Set<ServerCall>();
  /** Aborted when the connection begins to close, so that a waiting password check gives up its place in line. */
  readonly closing = new AbortController();
  readonly freed = defer();
  certificate: ClientCertificate | undefined;
  /** From the latest login of any of its calls. */
  principal: Principal | undefined;
  host = DEFAULT_HOST;
  isSecure = false;
  /** The first identity, and the first ClientID, that any of its calls had. */
  identity = "";
  givenId = "";
  /** Once set, no further call starts. */
  closeReason: CloseReason | undefined;
  readonly #socket: Socket;
  readonly #options: ServiceOptions;
  readonly #connectedAt: number;
  /** Cancels the handshake's deadline or, once the connection is closing, the end of its grace. */
  #cancelTimer: Cancel;
  #session: ServerHttp2Session | undefined;
  #speaksHttp2 = false;
  #heldBytes = 0;

  constructor(socket: Socket, quotas: QuotaShare, options: ServiceOptions) {
    const { budget, clock, directory, gatekeeper, reporter } = options;
    this.id = directory.newId();
    this.address = { host: socket.remoteAddress ?? "", port: socket.remotePort ?? 0 };
    this.quotas = quotas;
    this.#socket = socket;
    this.#options = options;
    this.#connectedAt = clock.now();
    this.traffic = new PeerTraffic(reporter.counters.grpc, clock);
    this.account = budget.open({
      evict: () => {
        reporter.log.warn("Closed the gRPC connection that held most of the buffer budget", this.logFields());
        this.end("over budget");
      },
    });
    this.#cancelTimer = clock.after(HANDSHAKE_MS, () => {
      if (!this.#speaksHttp2) this.destroy();
      // Strangers must not be able to fill the connection limit. An SDK that was only idle reconnects on its next call.
      else if (gatekeeper.requiresLogin && !this.principal) this.end("no login");
    });
    socket.on("close", this.destroy);
    directory.open.set(this.id, this);
  }

  useSession(session: ServerHttp2Session): void {
    this.#session = session;
    session.on("close", this.destroy);
    session.once("remoteSettings", () => {
      this.#speaksHttp2 = true;
      if (!session.destroyed) session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    });
  }

  get isNotAcknowledging(): boolean {
    return this.traffic.isNotAcknowledging;
  }

  status(): ConnectionStatus {
    const { id, identity, givenId, traffic } = this;
    const { messagesIn, messagesOut, bytesIn, bytesOut, unsettled, dropped, ackTimeouts, isNotAcknowledging } = traffic;
    return {
      id,
      protocol: "grpc",
      clientId: identity || givenId || id,
      givenId,
      username: identity,
      vhost: this.host,
      version: "",
      transport: this.isSecure ? "tls" : "tcp",
      remoteAddress: formatAddress(this.address),
      connectedAt: this.#connectedAt,
      subscriptions: traffic.rows.size,
      waitingBytes: [...this.calls].reduce((bytes, call) => bytes + call.writer.waitingBytes, 0),
      ...{ messagesIn, messagesOut, bytesIn, bytesOut, unsettled, dropped, ackTimeouts, isNotAcknowledging },
    };
  }

  subscriptions(): SubscriptionStatus[] {
    return [...this.traffic.rows];
  }

  subscribesTo(pattern: string, channel: string): boolean {
    return this.subscriptions().some((each) => each.pattern === pattern && each.channel === channel);
  }

  closeByOperator(): void {
    this.end("operator");
  }

  /**
   * Each call has a login of its own, and a proxy sends many users' calls on one connection. So the connection itself
   * ends only if no call is left.
   */
  endIfWithdrawn(): void {
    const calls = [...this.calls];
    for (const call of calls) call.endIfWithdrawn();
    if (this.principal?.whyWithdrawn?.() && calls.every((call) => call.stopped)) this.end("withdrawn");
  }

  /** The fields that name this connection in the log. For a call through a proxy, pass the `client` that it names. */
  logFields(client = this.address): Record<string, string> {
    return { transport: "grpc", connection: this.id, remote_addr: formatAddress(client) };
  }

  /** Counts memory in the buffer budget. A negative count gives bytes back. */
  charge(bytes: number): void {
    this.#heldBytes += bytes;
    this.account.update(this.#heldBytes);
  }

  /** Ends every call with a status that gives the reason, and then closes the socket. */
  end(reason: CloseReason): void {
    if (this.closeReason) return;
    this.#dismissCalls(reason);
    this.#cancelTimer = this.#options.outsideClock.after(CLOSE_GRACE_MS, this.destroy);
    const session = this.#session;
    if (session && !session.destroyed) {
      // Node 20 reads freed memory if a call reaches a closed session whose GOAWAY has not left yet.
      session.goaway();
      setImmediate(() => session.close());
    } else this.destroy();
  }

  /** Frees the socket at once. Safe to call again. */
  readonly destroy = (): void => {
    this.#dismissCalls("lost");
    this.account.close();
    this.#session?.destroy();
    this.#socket.destroy();
    this.quotas.giveBack("server", "address");
    this.freed.resolve();
  };

  #dismissCalls(closeReason: CloseReason): void {
    const { reason, detail } = CLOSE_REASONS[closeReason];
    this.#cancelTimer();
    this.#options.directory.recordClose(this.id, reason, detail);
    this.closeReason ??= closeReason;
    for (const call of [...this.calls]) call.dismiss(closeReason);
    this.closing.abort();
    this.quotas.giveBack("identity", "host", "user");
  }
}
