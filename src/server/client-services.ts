import { originChecker } from "../access/network/origins.ts";
import { ConnectionDirectory } from "../broker/management/connections.ts";
import { ClientBudget } from "../broker/sharing/budget.ts";
import { GrpcService } from "../kubemq/service/grpc-service.ts";
import type { Admit } from "../session/connection.ts";
import { Sessions } from "../session/sessions.ts";
import type { BackEnd } from "./back-end.ts";
import { memoryGuard } from "./memory-guard.ts";
import type { WebSocketOptions } from "./runtime.ts";
import { VERSION } from "./version.ts";
import { VirtualHosts } from "./virtual-hosts.ts";

/** Room in one WebSocket or gRPC message for what surrounds the largest body. */
const ENVELOPE_BYTES = 256 * 1024;

/**
 * WebSocket pings follow the server's heart-beat interval. Where clients choose their own heart-beat, that setting is
 * only a low minimum, which would ping every idle browser far too often. So this interval is the least that is used.
 */
const FOLLOWING_PING_MS = 5000;

/** What serves STOMP and gRPC clients from a back end. */
export interface ClientServices extends BackEnd {
  readonly hosts: VirtualHosts;
  readonly sessions: Sessions;
  /** A gateway has none. */
  readonly grpc: GrpcService | undefined;
  readonly grpcConnections: ConnectionDirectory;
  readonly budget: ClientBudget;
  /** Takes a STOMP socket, from one of our listeners or from the application. */
  readonly admit: Admit;
  readonly webSocket: WebSocketOptions;
}

export function makeServices(backEnd: BackEnd): ClientServices {
  const { settings, runtime, clock, outsideClock, monitor, access, proxies, broker, embedded, scheduler } = backEnd;
  const budget = new ClientBudget(settings.maxBufferedBytes, memoryGuard(settings.maxBufferedBytes, runtime));
  const hosts = new VirtualHosts(settings, broker, backEnd.definitions);
  const common = { settings, gatekeeper: access, proxies, budget, scheduler, clock, version: VERSION };
  const maxMessageBytes = settings.maxBodySize + ENVELOPE_BYTES;
  const sessions = new Sessions({
    ...common,
    broker,
    enter: (principal, host) => hosts.enter(principal, host, "stomp"),
    telemetry: monitor,
  });
  const grpcConnections = new ConnectionDirectory(clock, "grpc-");
  const grpc =
    embedded &&
    new GrpcService({
      ...common,
      enter: (principal, host) => hosts.enter(principal, host, "grpc"),
      reporter: monitor,
      directory: grpcConnections,
      tlsTerminator: runtime.tlsTerminator,
      outsideClock,
      maxMessageBytes,
    });
  const admit: Admit = (destroy, host) => {
    backEnd.descriptors.check();
    return sessions.admit(destroy, host);
  };
  const webSocket = {
    certificates: access.certificates,
    allowsOrigin: originChecker(settings.wsOrigins),
    proxies,
    maxMessageBytes: Math.max(maxMessageBytes, settings.maxConnectBytes),
    clock,
    pingIntervalMs:
      settings.heartbeatMs &&
      Math.max(settings.heartbeatMs, sessions.services.profile.definition.followsHeartBeats ? FOLLOWING_PING_MS : 0),
  };
  return { ...backEnd, hosts, sessions, grpc, grpcConnections, budget, admit, webSocket };
}

export async function openClientPorts(services: ClientServices): Promise<void> {
  const { runtime, listeners, admit, webSocket, grpc } = services;
  const { certificates } = services.access;
  const secure = certificates ? "s" : "";
  await listeners.open("stomp", "tcp", (address) => runtime.listenTcp(address, admit));
  if (certificates) await listeners.open("tls", "tls", (address) => runtime.listenTls(address, certificates, admit));
  await listeners.open("ws", `ws${secure}`, (address) => runtime.listenWebSocket(address, webSocket, admit));
  if (grpc) await listeners.open("grpc", `grpc${secure}`, (address) => grpc.listen(address, certificates));
}

/** Closes the clients' ports, and ends their connections. */
export async function stopServing({ listeners, sessions, outsideClock }: ClientServices): Promise<void> {
  await Promise.all([listeners.close("stomp", "tls", "ws"), sessions.drain(outsideClock)]);
  await listeners.close("grpc");
}
