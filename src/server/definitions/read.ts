import { loadFile } from "../../access/files.ts";
import type { PasswordHash } from "../../access/passwords/hash.ts";
import type { Permissions } from "../../access/policy/permissions.ts";
import type { RoleGrant } from "../../access/policy/roles.ts";
import type { LogWriter } from "../../broker/log.ts";
import { Exchanges } from "../../routing/exchanges.ts";
import type { Settings } from "../settings.ts";

export interface DefinedUser {
  readonly hash: PasswordHash | undefined;
  readonly maxConnections: number | undefined;
  readonly mayImpersonate: boolean;
  readonly roles: readonly RoleGrant[];
}

/** What a definitions file says. Hosts go by name here, and each of the default host's names has become "/". */
export interface Definitions {
  /** Empty if there is no file. Otherwise it has the default host at least. */
  readonly hosts: ReadonlyMap<string, { readonly maxConnections?: number | undefined }>;
  /** Whether the file lists any virtual host. */
  readonly declaresHosts: boolean;
  readonly users: ReadonlyMap<string, DefinedUser>;
  /** By login, and then by host. */
  readonly permissions: ReadonlyMap<string, ReadonlyMap<string, Permissions>>;
  readonly router: Exchanges;
}

/**
 * Warns of what has no effect here. The error's message names the file and the first few problems, and its cause is an
 * `AggregateError` with all of them.
 */
export async function readDefinitions(settings: Settings, log: Pick<LogWriter, "warn">): Promise<Definitions> {
  const path = settings.definitionsFile;
  if (!path)
    return {
      hosts: new Map(),
      declaresHosts: false,
      users: new Map(),
      permissions: new Map(),
      router: new Exchanges(),
    };
  const [{ parseDefinitions }, { MAX_FILE_MIB }] = await Promise.all([import("./parse.ts"), import("./shapes.ts")]);
  return loadFile("STOMPGATE_DEFINITIONS_FILE", path, (text) => parseDefinitions(text, settings, log), {
    maxMiB: MAX_FILE_MIB,
  });
}
