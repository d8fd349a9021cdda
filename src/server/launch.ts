import type { Gatekeeper, Login, Principal } from "../access/gatekeeper.ts";
import { TrustedProxies } from "../access/network/addresses.ts";
import { isLoopback, originChecker } from "../access/network/origins.ts";
import { type Access, openAccess } from "../access/open.ts";
import { respectingOwners } from "../access/policy/owned-queues.ts";
import { type AdminHandler, adminHandler } from "../admin/handler.ts";
import { ServerHistory } from "../admin/history/history.ts";
import { listenAdmin } from "../admin/http/listen.ts";
import type { SettingInForce } from "../admin/options.ts";
import type { Broker, HostBroker } from "../broker/broker.ts";
import { EVERYTHING } from "../broker/capabilities.ts";
import { isTemporary, isTemporaryHere } from "../broker/channel.ts";
import { type Clock, systemClock } from "../broker/clock.ts";
import { ConnectionDirectory } from "../broker/management/connections.ts";
import { ClientBudget } from "../broker/sharing/budget.ts";
import { Scheduler } from "../broker/sharing/scheduler.ts";
import type { DeclarationHooks } from "../embedded/declared-queues.ts";
import { openEmbeddedBroker } from "../embedded/open.ts";
import type { Storage } from "../embedded/storage/storage.ts";
import { GATEWAY_CAPABILITIES } from "../kubemq/client/capabilities.ts";
import type { GatewayOptions, GatewaySettings } from "../kubemq/client/options.ts";
import { grpcService } from "../kubemq/service/grpc-service.ts";
import type { Admit } from "../session/connection.ts";
import { Sessions } from "../session/sessions.ts";
import { Monitor } from "../telemetry/monitor.ts";
import { DescriptorWatch } from "./descriptor-watch.ts";
import { type ListenerName, Listeners } from "./listeners.ts";
import { memoryGuard } from "./memory-guard.ts";
import { readQueuesFile } from "./queues-file.ts";
import type { Runtime, WebSocketOptions } from "./runtime.ts";
import { SETTINGS, type Settings } from "./settings.ts";
import { VERSION } from "./version.ts";

/** Room in one WebSocket or gRPC message for what surrounds the largest body. */
const ENVELOPE_BYTES = 256 * 1024;

/** Where clients choose the heart-beat, its floor would have every idle browser pinged twice a second. */
const FOLLOWING_PING_MS = 5000;

export interface LaunchOptions {
  readonly runtime: Runtime;
  readonly clock?: Clock;
  /** Times the waits for what cannot be hurried: KubeMQ, the management app's sockets, and a stop. By default `clock`. */
  readonly outsideClock?: Clock;
  /** Replaces the data folder. */
  readonly storage?: Storage;
  /** Takes each log line, without its line end, in place of standard output. */
  readonly writeLog?: (line: string) => void;
}

export interface Server {
  readonly ports: Partial<Record<ListenerName, number>>;
  readonly urls: Partial<Record<ListenerName, string>>;
  readonly broker: Broker;
  readonly sessions: Sessions;
  readonly monitor: Monitor;
  readonly budget: ClientBudget;
  /** For connections that come by no listener of ours. */
  readonly admit: Admit;
  readonly webSocket: WebSocketOptions;
  /** The management app, whether or not it has a listener. */
  readonly admin: AdminHandler;
  /** Resolves if the storage is lost for good. The server can then only be closed. */
  readonly lost: Promise<Error>;
  /**
   * Reads certificates, users, policy and queue rules again, and ends the connections whose login they withdraw. If any
   * file is bad it throws, and the old state stays.
   */
  reload(): Promise<void>;
  /** Ends this identity's connections, and refuses its logins that are being checked. */
  disconnect(identity: string): void;
  /** For a login that the application checks: call this first, and give the outcome to the function that it returns. */
  beginLogin(): (login: Login) => Principal;
  /** Stops accepting, finishes receipts, puts unsettled deliveries back and frees everything. */
  close(): Promise<void>;
}

/** Wires the parts together and opens the listeners. A failure leaves nothing open, and its message is one clear line. */
export async function launch(settings: Settings, options: LaunchOptions): Promise<Server> {
  const { clock = systemClock } = options;
  const monitor = new Monitor({ level: settings.logLevel, format: settings.logFormat, write: options.writeLog, clock });
  const access = await openAccess(settings, clock, monitor.log);
  try {
    refuseOpenDoor(settings, access);
    return await launchWith(settings, options, monitor, access);
  } catch (error) {
    access.close();
    throw error;
  }
}

async function launchWith(
  settings: Settings,
  options: LaunchOptions,
  monitor: Monitor,
  access: Access,
): Promise<Server> {
  const { runtime, clock = systemClock, outsideClock = clock } = options;
  const { tlsTerminator } = runtime;
  const proxies = new TrustedProxies(settings.trustedProxies);
  const readRules = (): ReturnType<typeof readQueuesFile> =>
    readQueuesFile(settings.queuesFile, settings.kubemqAddress ? GATEWAY_CAPABILITIES : EVERYTHING);
  const queueRules = await readRules();

  const scheduler = new Scheduler(clock, runtime.afterSockets);
  const backEnd = { scheduler, queueRules, log: monitor.log };
  const embedded: HostBroker | undefined = settings.kubemqAddress
    ? undefined
    : await openEmbeddedBroker(settings, {
        ...backEnd,
        clock,
        hooks: hooksFor(settings, access, monitor),
        onCommit: (seconds) => monitor.syncDurations.observe(seconds),
        storage: options.storage,
      });
  const broker = embedded ?? (await connectKubemq(settings, { ...backEnd, clock: outsideClock }));
  const gatekeeper = respectingOwners(access, broker.declarations, isTemporary);
  if (!embedded && settings.profile !== "kubemq") {
    const refused = Object.keys(broker.capabilities.lacks).join(", ");
    monitor.log.warn("In front of KubeMQ, part of this profile will be refused", {
      profile: settings.profile,
      refused,
    });
  }
  const budget = new ClientBudget(settings.maxBufferedBytes, memoryGuard(settings.maxBufferedBytes, runtime));
  const sessions = new Sessions({
    settings,
    broker,
    gatekeeper,
    proxies,
    telemetry: monitor,
    budget,
    scheduler,
    clock,
    version: VERSION,
  });
  const grpcConnections = new ConnectionDirectory();
  const observed = { broker, monitor, connections: sessions, grpcConnections, outsideClock };
  const history = new ServerHistory(observed);
  const listeners = new Listeners(settings);
  const descriptors = new DescriptorWatch(outsideClock, monitor.log);
  const admit: Admit = (destroy, host) => {
    descriptors.check();
    return sessions.admit(destroy, host);
  };

  const lost = embedded?.lost ?? new Promise<Error>(() => {});
  const endWithdrawn = (): void => {
    for (const { open } of [sessions, grpcConnections]) for (const each of open.values()) each.endIfWithdrawn();
  };
  let reloading = Promise.resolve();
  const reload = async (): Promise<void> => {
    const rules = await readRules();
    await access.reload();
    endWithdrawn();
    broker.useQueueRules(rules);
    sessions.resumeSubscriptions();
    if (access.certificates) listeners.useCertificates(access.certificates);
  };

  let closing: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    history.stop();
    // The probes go on answering, with "not ready", until the rest is done.
    await Promise.all([listeners.close("stomp", "tls", "ws"), sessions.drain(outsideClock)]);
    await listeners.close("grpc");
    await broker.close();
    await listeners.close("admin");
    descriptors.stop();
    access.close();
    await monitor.flush();
  };

  const adminOptions = {
    ...observed,
    history,
    lost,
    services: sessions.services,
    proxies,
    tlsTerminator,
    budget,
    clock,
    settings,
    settingsInForce: settingsInForce(settings),
    version: VERSION,
    runtime: runtime.name,
  };
  const admin = adminHandler(adminOptions);

  const { certificates } = access;
  const maxMessageBytes = settings.maxBodySize + ENVELOPE_BYTES;
  const webSocket = {
    certificates,
    allowsOrigin: originChecker(settings.wsOrigins),
    proxies,
    maxMessageBytes: Math.max(maxMessageBytes, settings.maxConnectBytes),
    clock,
    pingIntervalMs:
      settings.heartbeatMs && Math.max(settings.heartbeatMs, settings.followsHeartBeats ? FOLLOWING_PING_MS : 0),
  };

  try {
    const secure = certificates ? "s" : "";
    await listeners.open("stomp", "tcp", (address) => runtime.listenTcp(address, admit));
    if (certificates) await listeners.open("tls", "tls", (address) => runtime.listenTls(address, certificates, admit));
    await listeners.open("ws", `ws${secure}`, (address) => runtime.listenWebSocket(address, webSocket, admit));
    if (embedded) {
      const service = grpcService({
        broker: embedded,
        gatekeeper: respectingOwners(access, broker.declarations, isTemporaryHere),
        proxies,
        tlsTerminator,
        reporter: monitor,
        directory: grpcConnections,
        budget,
        scheduler,
        clock,
        outsideClock,
        settings,
        maxMessageBytes,
        version: VERSION,
      });
      await listeners.open("grpc", `grpc${secure}`, (address) => service.listen(address, certificates));
    }
    const adminHost = settings.adminToken || isLoopback(settings.host) ? settings.host : "localhost";
    await listeners.open(
      "admin",
      `http${secure}`,
      (address) => listenAdmin(address, certificates, admin, adminOptions),
      adminHost,
    );
    descriptors.start();
  } catch (error) {
    await close();
    throw error;
  }

  return {
    ports: listeners.ports,
    urls: listeners.urls,
    broker,
    sessions,
    monitor,
    budget,
    admit,
    webSocket,
    admin,
    lost,
    // One after another, so that an older reading cannot finish last.
    reload: () => (reloading = reloading.then(reload, reload)),
    disconnect(identity) {
      access.logOut(identity);
      endWithdrawn();
    },
    beginLogin() {
      const finish = access.beginLogin();
      return (login) => gatekeeper.principalOf(finish(login));
    },
    close: () => (closing ??= close()),
  };
}

/** Connect and the generated code are slow to load, and the embedded broker's start should not wait for them. */
async function connectKubemq(settings: GatewaySettings, options: GatewayOptions): Promise<Broker> {
  const { Gateway } = await import("../kubemq/client/gateway.ts");
  return new Gateway(settings, options);
}

function settingsInForce(settings: Settings): SettingInForce[] {
  return SETTINGS.map(({ key, variable, flag, about, secret, fallback }) => {
    const value = secret && settings[key] !== undefined ? "(hidden)" : settings[key];
    return { variable, flag, about, value, isDefault: String(settings[key]) === String(fallback) };
  });
}

function hooksFor(settings: Settings, access: Access, monitor: Monitor): DeclarationHooks {
  return {
    neglectedAfterMs: settings.unusedSubscriptionSeconds * 1000,
    readerOf({ reader, roles }) {
      const principal = access.principalOf({ identity: reader, claims: roles });
      return (topic) => principal.may("read", "events", topic);
    },
    onNeglected(queue, { bindings }) {
      monitor.warn(
        "unused subscription",
        { id: "", clientId: bindings[0]?.reader ?? "", remoteAddress: "" },
        `/queue/${queue}`,
      );
    },
  };
}

export function refuseOpenDoor(settings: Settings, gatekeeper: Pick<Gatekeeper, "requiresLogin">): void {
  if (gatekeeper.requiresLogin || settings.allowAnonymous || isLoopback(settings.host)) return;
  throw new Error(
    `STOMPGATE_HOST is ${settings.host} but no login is set up, so anyone on the network could connect: ` +
      "set STOMPGATE_USERS_FILE, STOMPGATE_JWT_KEY_FILE, STOMPGATE_JWKS_URL or STOMPGATE_TLS_CLIENT_CA_FILE, or STOMPGATE_ALLOW_ANONYMOUS=true",
  );
}
