/// <reference lib="esnext.disposable" preserve="true" />
import type { Claims } from "../access/claims.ts";
import type { Principal } from "../access/gatekeeper.ts";
import { parseAddress } from "../access/network/addresses.ts";
import { ENVELOPE_BYTES } from "../kubemq/client/wire.ts";
import { launch, type Server } from "../server/launch.ts";
import type { Runtime } from "../server/runtime.ts";
import type { Body, HeaderValues } from "./local-client.ts";
import { mountedAdmin } from "./mounted-admin.ts";
import { type ServerOptions, settingsOf } from "./options.ts";
import { Publisher } from "./publisher.ts";
import { StreamConnection, type StreamPair } from "./stream-connection.ts";
import { type LocalSubscription, type MessageHandler, type ReceivedMessage, request, subscribe } from "./subscribe.ts";

/** Someone whom the application has logged in. */
export interface User {
  readonly identity: string;
  /** For the policy's rules that ask for a role or group. */
  readonly claims?: Claims | undefined;
}

export interface AcceptOptions extends Partial<User> {
  /** The client's IP address, with or without a port, for logs, login delays and limits. */
  readonly address?: string | undefined;
}

export interface EmbeddedServer extends AsyncDisposable {
  /** Such as `tcp://localhost:40123`, as `KUBEMQ_STOMP_URL` takes it. There is none if `port` is off. */
  readonly url?: string;
  readonly port?: number;
  /** Such as `ws://localhost:40124`. There is none unless `wsPort` is given. */
  readonly wsUrl?: string;
  /** The ports that the options opened, other than that of plain STOMP. */
  readonly ports: { readonly tls?: number; readonly ws?: number; readonly grpc?: number; readonly admin?: number };
  /** Serves one STOMP connection, and resolves when it has ended. With an `identity`, CONNECT needs no login. */
  accept(streams: StreamPair, options?: AcceptOptions): Promise<void>;
  /** Ends every connection of this identity, as at a log-out. It may connect again if its login still passes. */
  disconnect(identity: string): void;
  /** Resolves when a SEND would have got its RECEIPT. */
  publish(destination: string, body: Body, headers?: HeaderValues): Promise<void>;
  /** Resolves once it is live. Messages come one at a time, and a queue's is acknowledged when `handler` has succeeded. */
  subscribe(destination: string, handler: MessageHandler, headers?: HeaderValues): Promise<LocalSubscription>;
  /** Sends a command or query. Rejects if it fails or times out. */
  request(destination: string, body: Body, headers?: HeaderValues): Promise<ReceivedMessage>;
  /** The dashboard, API, metrics and probes, as a fetch handler. It needs roles, `adminToken` or `authorizeAdmin`. */
  readonly admin: (request: Request, environment?: unknown) => Promise<Response>;
  /** Resolves if the storage is lost for good. The server can then only be closed. */
  readonly lost: Promise<Error>;
  /** Reads certificates, keys, users, policy, definitions and queue rules again, as SIGHUP does. */
  reload(): Promise<void>;
  /** Closes every connection and frees everything. */
  close(): Promise<void>;
}

/** A server that has its STOMP port open. */
export interface RunningServer extends EmbeddedServer {
  readonly url: string;
  readonly port: number;
}

/** The whole server behind each `EmbeddedServer`. Our own adapters need it, but applications must not depend on it. */
const insides = new WeakMap<EmbeddedServer, Server>();

export async function startOn(runtime: Runtime, options: ServerOptions): Promise<EmbeddedServer> {
  const settings = settingsOf(options);
  const server = await launch(settings, { runtime, logger: options.logger });
  const backEndLimit = settings.kubemqAddress ? settings.kubemqMaxMessageBytes - 2 * ENVELOPE_BYTES : Infinity;
  const maxAnswerBytes = Math.min(settings.maxBodySize, backEndLimit);
  const { sessions, lost, reload, close } = server;
  const { stomp: port, ...ports } = server.ports;
  const publisher = new Publisher(sessions);
  const admin = mountedAdmin(server, options);
  const embedded: EmbeddedServer = {
    ...(port !== undefined && { url: server.urls.stomp, port }),
    ...(ports.ws !== undefined && { wsUrl: server.urls.ws }),
    ports,
    async accept(streams, { address = "", identity, claims } = {}) {
      const principal = identity === undefined ? undefined : beginLogin(server)({ identity, claims });
      const remote = parseAddress(address) ?? { host: address, port: 0 };
      const connection = new StreamConnection(streams, { transport: "stream", remote, principal });
      server.admit(connection.destroy, remote.host).start(connection);
      await connection.ended;
    },
    disconnect: (identity) => server.disconnect(checked(identity)),
    publish: (destination, body, headers) => publisher.publish(destination, body, headers),
    subscribe: (destination, handler, headers) => subscribe(sessions, maxAnswerBytes, destination, handler, headers),
    request: (destination, body, headers) => request(sessions, destination, body, headers),
    // An application reads this property to mount the app or to call it. Until then nobody can look at the history.
    get admin() {
      server.history.start();
      return admin;
    },
    lost,
    reload,
    close,
    [Symbol.asyncDispose]: close,
  };
  insides.set(embedded, server);
  return embedded;
}

export function insideOf(embedded: EmbeddedServer): Server {
  const server = insides.get(embedded);
  if (!server) throw new TypeError("this needs the server that startServer resolves to");
  return server;
}

/** Call before asking the application who someone is, so that a `disconnect` meanwhile reaches them too. */
export function beginLogin({ access }: Server): (user: User) => Principal {
  const finish = access.beginLogin();
  return ({ identity, claims }) => access.principalOf(finish({ identity: checked(identity), claims }));
}

/**
 * An application that fails to recognise a user may pass "". All such users would then share one identity, so it is
 * refused.
 */
function checked(identity: string): string {
  if (typeof identity === "string" && identity !== "") return identity;
  throw new TypeError("an identity must be text that is not empty");
}
