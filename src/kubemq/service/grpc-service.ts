import { once } from "node:events";
import type { ServerHttp2Session, ServerOptions } from "node:http2";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { ConnectionQuotas, QuotaShare } from "../../access/clients/quotas.ts";
import { sourceOf } from "../../access/network/addresses.ts";
import type { Address, Certificates, Listener } from "../../access/network/listener.ts";
import type { ServiceOptions } from "./options.ts";
import { GrpcPeer, STREAM_WINDOW_BYTES } from "./peer.ts";
import type { CallRouter } from "./router.ts";

/** After this much silence TCP probes the client. Otherwise one that has vanished would hold its messages for ever. */
const KEEPALIVE_MS = 30_000;
const MAX_CALLS_PER_CONNECTION = 20_000;

/** KubeMQ's gRPC service over a broker in this process. */
export class GrpcService {
  readonly #options: ServiceOptions;
  readonly #quotas: ConnectionQuotas;
  readonly #startedAt: number;
  #router: Promise<CallRouter> | undefined;

  constructor(options: ServiceOptions) {
    this.#options = options;
    this.#quotas = new ConnectionQuotas(options.settings);
    this.#startedAt = options.clock.elapsed();
  }

  /** Call once for each address. All the listeners share the connection limits, transactions and the query cache. */
  async listen(address: Address, certificates: Certificates | undefined): Promise<Listener> {
    const options = this.#options;
    const http2 = await import("node:http2");
    const sessions = http2.createServer(http2Options(options));
    const tls = certificates && (await options.tlsTerminator(certificates, "h2"));
    const server = tls ? createServer() : sessions;
    // An HTTP/2 session shows only a stand-in for its socket, so a session finds its peer by the socket's addresses.
    const peers = new Map<string, GrpcPeer>();
    const keyOf = (socket: Socket): string => `${socket.localAddress} ${socket.remoteAddress} ${socket.remotePort}`;

    server.prependListener("connection", (socket: Socket) => {
      const key = keyOf(socket);
      socket.on("error", () => {});
      const host = socket.remoteAddress;
      const quotas = new QuotaShare(this.#quotas);
      // A proxy's connection carries many clients, so it does not count against the proxy's address.
      if (!host || !quotas.take("address", options.proxies.has(host) ? "" : sourceOf(host)) || !quotas.take("server")) {
        quotas.giveBack("address");
        // The HTTP/2 server's own handler for this event runs next, and expects a live socket.
        queueMicrotask(() => socket.destroy());
        return;
      }
      socket.setNoDelay(true);
      socket.setKeepAlive(true, KEEPALIVE_MS);
      const peer = new GrpcPeer(socket, quotas, options);
      peer.isSecure = tls !== undefined;
      peers.set(key, peer);
      peer.freed.promise.then(() => {
        if (peers.get(key) === peer) peers.delete(key);
      });
      tls?.start(socket, (secure, certificate) => {
        peer.certificate = certificate;
        sessions.emit("connection", secure);
      });
    });
    sessions.on("session", (session: ServerHttp2Session) => {
      session.on("error", () => {});
      const peer = session.socket && peers.get(keyOf(session.socket));
      if (!peer) return session.destroy();
      peer.useSession(session);
      session.on("stream", (stream, headers) => {
        stream.on("error", () => {});
        this.#loadRouter().then((router) => router.serve(peer, stream, headers), peer.destroy);
      });
    });

    server.listen(address.port, address.host);
    await once(server, "listening");
    server.on("error", (error: Error) =>
      options.reporter.log.error("The gRPC listener failed", { cause: error.message }),
    );

    return {
      useCertificates: tls?.useCertificates,
      port: (server.address() as AddressInfo).port,
      async close() {
        server.close();
        const open = [...peers.values()];
        for (const peer of open) peer.end("shutdown");
        await Promise.all(open.map((peer) => peer.freed.promise));
        // Calls give their leases back as they unwind, which must happen before the broker closes.
        await new Promise((resolve) => setImmediate(resolve));
      },
    };
  }

  /** Many servers never see a gRPC call, and the protobuf libraries cost start-up time and memory. */
  #loadRouter(): Promise<CallRouter> {
    this.#router ??= import("./router.ts").then(({ CallRouter }) => new CallRouter(this.#options, this.#startedAt));
    return this.#router;
  }
}

function http2Options({ budget, maxMessageBytes }: ServiceOptions): ServerOptions {
  return {
    settings: { initialWindowSize: STREAM_WINDOW_BYTES, maxConcurrentStreams: MAX_CALLS_PER_CONNECTION },
    // In megabytes. The buffer budget is what limits memory, so HTTP/2's own limit is set well above the budget.
    maxSessionMemory: Math.ceil((2 * Math.max(budget.limit, maxMessageBytes)) / 1e6) + 64,
    // HTTP/2 takes a burst of cancelled streams for an attack, but a gateway cancels all its subscriptions at once.
    streamResetBurst: 100_000,
    streamResetRate: 100_000,
  };
}
