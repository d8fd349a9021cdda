import type { Gatekeeper } from "../access/gatekeeper.ts";
import { isLoopback } from "../access/network/origins.ts";
import { type BackEnd, openBackEnd, readQueueRules } from "./back-end.ts";
import { makeServices, openClientPorts, stopServing } from "./client-services.ts";
import { readDefinitions } from "./definitions/read.ts";
import { type LaunchOptions, openFoundation } from "./foundation.ts";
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
  const { access, listeners, descriptors, monitor } = foundation;
  let backEnd: BackEnd | undefined;
  let parts: Management | undefined;

  const close = async (): Promise<void> => {
    parts?.history.stop();
    if (parts) await stopServing(parts);
    await backEnd?.broker.close();
    // The admin port closes after the rest, so that probes get "not ready" for as long as the server is stopping.
    await listeners.close("admin");
    descriptors.stop();
    access.close();
    await monitor.flush();
  };

  try {
    refuseOpenDoor(settings, access);
    backEnd = await openBackEnd(foundation);
    if (backEnd.embedded)
      await checkHostNames(backEnd.embedded, settings.defaultVhost, foundation.definitions, monitor.log);
    parts = makeManagement(makeServices(backEnd));
    await openClientPorts(parts);
    await openAdminPort(parts);
    descriptors.start();
    return serverOf(parts, close);
  } catch (error) {
    await close();
    throw error;
  }
}

function serverOf(parts: Management, close: () => Promise<void>): Server {
  const { settings, access, listeners, broker, sessions, grpcConnections, hosts, monitor } = parts;
  const endWithdrawn = (): void => {
    for (const { open } of [sessions, grpcConnections]) for (const each of open.values()) each.endIfWithdrawn();
  };
  const reload = async (): Promise<void> => {
    const rules = await readQueueRules(settings);
    const definitions = await readDefinitions(settings, monitor.log);
    await access.reload(definitions.users);
    hosts.definitions = definitions;
    endWithdrawn();
    broker.useQueueRules(rules, definitions.router);
    sessions.resumeSubscriptions();
    if (access.certificates) listeners.useCertificates(access.certificates);
  };
  let reloading = Promise.resolve();
  let closing: Promise<void> | undefined;

  return {
    ...parts,
    ports: listeners.ports,
    urls: listeners.urls,
    // Reloads run one after another. Otherwise a slow reload could put older files in force after a newer one.
    reload: () => (reloading = reloading.then(reload, reload)),
    disconnect(identity) {
      access.logOut(identity);
      endWithdrawn();
    },
    close: () => (closing ??= close()),
  };
}

export function refuseOpenDoor(settings: Settings, gatekeeper: Pick<Gatekeeper, "requiresLogin">): void {
  if (gatekeeper.requiresLogin || settings.allowAnonymous || isLoopback(settings.host)) return;
  throw new Error(
    `STOMPGATE_HOST is ${settings.host} but no login is set up, so anyone on the network could connect: ` +
      "set STOMPGATE_USERS_FILE, STOMPGATE_JWT_KEY_FILE, STOMPGATE_JWKS_URL or STOMPGATE_TLS_CLIENT_CA_FILE, or STOMPGATE_ALLOW_ANONYMOUS=true",
  );
}
