import type { InlineFile } from "../access/files.ts";
import { isLoopback } from "../access/network/origins.ts";
import { type AdminHandler, adminHandler } from "../admin/handler.ts";
import { ServerHistory } from "../admin/history/history.ts";
import { listenAdmin } from "../admin/http/listen.ts";
import { type AdminOptions, needsCredentials } from "../admin/options.ts";
import type { ClientServices } from "./client-services.ts";
import { parseSettings, SETTINGS, type Settings } from "./settings.ts";
import { VERSION } from "./version.ts";

export interface Management extends ClientServices {
  /** The management app, whether or not it has a listener. */
  readonly admin: AdminHandler;
  readonly adminOptions: AdminOptions;
  /** Takes no samples until it is started. */
  readonly history: ServerHistory;
}

export function makeManagement(services: ClientServices, group?: AdminOptions["group"]): Management {
  const { sessions, settings, runtime } = services;
  const observed = { ...services, connections: sessions };
  const history = new ServerHistory(observed);
  const adminOptions = {
    ...observed,
    history,
    group,
    services: sessions.services,
    tlsTerminator: runtime.tlsTerminator,
    settingsInForce: settingsInForce(settings),
    version: VERSION,
    runtime: runtime.name,
  };
  return { ...services, admin: adminHandler(adminOptions), adminOptions, history };
}

export async function openAdminPort(management: Management): Promise<void> {
  const { settings, listeners, admin, adminOptions } = management;
  const { certificates } = management.access;
  // With no token and no roles, whoever reaches the port has full control, so the port stays on loopback.
  const host = needsCredentials(adminOptions) || isLoopback(settings.host) ? settings.host : "localhost";
  const scheme = certificates ? "https" : "http";
  await listeners.open("admin", scheme, (address) => listenAdmin(address, certificates, admin, adminOptions), host);
}

function settingsInForce(settings: Settings): AdminOptions["settingsInForce"] {
  // A default is what the setting would be if only the profile had been chosen.
  const defaults = { ...parseSettings({ profile: settings.profile }), profile: "kubemq" };
  return SETTINGS.map(({ key, variable, flag, about, secret }) => {
    const given = settings[key] ?? null;
    const value = secret && given !== null ? "(hidden)" : isInline(given) ? `(the option ${given.option})` : given;
    return { variable, flag, about, value, is_default: String(settings[key]) === String(defaults[key]) };
  });
}

function isInline(value: unknown): value is InlineFile {
  return typeof value === "object" && value !== null && "content" in value;
}
