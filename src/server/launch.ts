import type { Gatekeeper } from "../access/gatekeeper.ts";
import { isLoopback } from "../access/network/origins.ts";
import { type BackEnd, openBackEnd } from "./back-end.ts";
import { type ClientServices, makeServices, openClientPorts, stopServing } from "./client-services.ts";
import {
  closeFoundation,
  type Declared,
  type Foundation,
  type LaunchOptions,
  openFoundation,
  readDeclared,
} from "./foundation.ts";
import { checkHostNames } from "./host-names.ts";
import type { Listeners } from "./listeners.ts";
import { type Management, makeManagement, openAdminPort } from "./management.ts";
import type { Settings } from "./settings.ts";

export type { LaunchOptions };

export interface Server extends Management, Pick<Listeners, "ports" | "urls"> {
  /**
   * Reads certificates, users, policy, definitions and queue rules again, and ends the connections whose login they withdraw. If any
   * file is bad it throws, and the old state stays.
   */
  reload(): Promise<void>;
  /** Ends this identity's connections, and refuses its logins that are being checked. */
  disconnect(identity: string): void;
  /** Stops accepting, finishes receipts, puts unsettled deliveries back and frees everything. */
  close(): Promise<void>;
}

/**
 * Builds the server in steps, each of which adds its parts to those of the step before. A failure leaves nothing open,
 * and its message is one clear line.
 */
export async function launch(settings: Settings, options: LaunchOptions): Promise<Server> {
  const foundation = await openFoundation(settings, options);
  const { access, descriptors, monitor } = foundation;
  let backEnd: BackEnd | undefined;
  let parts: Management | undefined;

  const close = async (): Promise<void> => {
    parts?.history.stop();
    if (parts) await stopServing(parts);
    await backEnd?.broker.close();
    await closeFoundation(foundation);
  };

  try {
    refuseOpenDoor(settings, access);
    backEnd = await openBackEnd(foundation);
    if (backEnd.embedded)
      await checkHostNames(backEnd.embedded, settings.defaultVhost, foundation.definitions, monitor.log);
    parts = makeManagement(makeServices(backEnd));
    await openClientPorts(parts);
    await openAdminPort(parts);
    if (settings.adminPort !== "off") parts.history.start();
    descriptors.start();
    return serverOf(parts, close);
  } catch (error) {
    await close();
    throw error;
  }
}

function serverOf(parts: Management, close: () => Promise<void>): Server {
  const { access, listeners } = parts;
  let closing: Promise<void> | undefined;
  return {
    ...parts,
    ports: listeners.ports,
    urls: listeners.urls,
    reload: reloader(parts, (declared) => useDeclared(parts, declared)),
    disconnect(identity) {
      access.logOut(identity);
      endWithdrawn(parts);
    },
    close: () => (closing ??= close()),
  };
}

export function reloader(foundation: Foundation, use: (declared: Declared) => void): Server["reload"] {
  const { settings, access, listeners, monitor } = foundation;
  const reload = async (): Promise<void> => {
    const declared = await readDeclared(settings, monitor);
    await access.reload(declared.definitions.users);
    use(declared);
    if (access.certificates) listeners.useCertificates(access.certificates);
  };
  let reloading = Promise.resolve();
  // Reloads run one after another. Otherwise a slow reload could put older files in force after a newer one.
  return () => (reloading = reloading.then(reload, reload));
}

export function useDeclared(services: ClientServices, { queueRules, definitions }: Declared): void {
  services.hosts.definitions = definitions;
  endWithdrawn(services);
  services.broker.useQueueRules(queueRules, definitions.router);
  services.sessions.resumeSubscriptions();
}

function endWithdrawn({ sessions, grpcConnections }: ClientServices): void {
  for (const { open } of [sessions, grpcConnections]) for (const each of open.values()) each.endIfWithdrawn();
}

export function refuseOpenDoor(settings: Settings, gatekeeper: Pick<Gatekeeper, "requiresLogin">): void {
  if (gatekeeper.requiresLogin || settings.allowAnonymous || isLoopback(settings.host)) return;
  throw new Error(
    `STOMPGATE_HOST is ${settings.host} but no login is set up, so anyone on the network could connect: ` +
      "set STOMPGATE_USERS_FILE, STOMPGATE_JWT_KEY_FILE, STOMPGATE_JWKS_URL or STOMPGATE_TLS_CLIENT_CA_FILE, or STOMPGATE_ALLOW_ANONYMOUS=true",
  );
}
