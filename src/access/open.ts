import type { Clock } from "../broker/clock.ts";
import type { LogWriter } from "../broker/log.ts";
import { type AccessFiles, type AccessSettings, readAccessFiles } from "./access-files.ts";
import { AuthenticationError, type Credentials, type Gatekeeper, type Login, type Principal } from "./gatekeeper.ts";
import type { Certificates } from "./network/listener.ts";
import type { LoginAttempt, Passwords } from "./passwords/passwords.ts";
import { Policy, unrestricted } from "./policy/policy.ts";
import type { Tokens } from "./tokens/tokens.ts";

export interface Access extends Gatekeeper {
  /** The ones in force now. */
  readonly certificates: Certificates | undefined;
  /** One at a time. Takes every file or none. It rejects with one line that names the file and the cause. */
  reload(): Promise<void>;
  /** Refuses the logins that are still waiting. */
  close(): void;
}

const ESCAPES: Readonly<Record<string, string>> = { "\\\\": "\\", "\\c": ":", "\\n": "\n", "\\r": "\r" };

export function requiresLoginWith({ usersFile, jwtKeyFile, jwksUrl, tlsClientCaFile }: AccessSettings): boolean {
  return Boolean(usersFile || jwtKeyFile || jwksUrl || tlsClientCaFile);
}

export async function openAccess(
  settings: AccessSettings,
  clock: Clock,
  log: Pick<LogWriter, "info" | "warn">,
): Promise<Access> {
  const takesTokens = settings.jwtKeyFile || settings.jwksUrl;
  const requiresLogin = requiresLoginWith(settings);
  const tokens = takesTokens ? new (await import("./tokens/tokens.ts")).Tokens(settings, clock, log) : undefined;
  const passwords = settings.usersFile ? new (await import("./passwords/passwords.ts")).Passwords(clock) : undefined;
  const policy = settings.policyFile ? new Policy() : undefined;
  let files: AccessFiles = {};

  const load = async (): Promise<void> => {
    files = await readAccessFiles(settings);
    tokens?.use(files.tokenKeys ?? []);
    if (files.users) passwords?.use(files.users);
    if (files.rules) policy?.use(files.rules);
  };
  await load();
  const principalOf = (login: Login): Principal => policy?.principal(login) ?? unrestricted(login);

  return {
    requiresLogin,
    get certificates() {
      return files.certificates;
    },
    async authenticate(credentials, signal) {
      const checkers = { tokens, passwords, certificates: files.certificates };
      return principalOf(requiresLogin ? await identify(credentials, checkers, signal) : { identity: "" });
    },
    principalOf,
    reload: load,
    close() {
      passwords?.close();
      tokens?.close();
    },
  };
}

/** A passcode that can be checked decides, so a wrong one never falls back on the certificate of, say, a proxy. */
async function identify(
  { login = "", passcode, padded, certificateName, address }: Credentials,
  { tokens, passwords, certificates }: { tokens?: Tokens; passwords?: Passwords; certificates?: Certificates },
  signal: AbortSignal | undefined,
): Promise<Login> {
  if (passcode && tokens && (!passwords || tokens.isToken(passcode))) return tokens.verify(passcode);
  if (passcode && passwords) {
    const isPadded = padded && (padded.login !== login || padded.password !== passcode);
    const asSent = isPadded ? spellings(padded.login.normalize(), padded.password) : [];
    return {
      identity: await passwords.verify([...spellings(login.normalize(), passcode), ...asSent], address, signal),
    };
  }
  if (certificateName && certificates?.clientCa) return { identity: certificateName };
  const ways = [
    passwords && "a login and passcode",
    tokens && "a JWT as the passcode",
    certificates?.clientCa && "a client certificate, over TLS, from its CA and with one common name",
  ];
  throw new AuthenticationError(`this server needs ${ways.filter(Boolean).join(", or ")}`, "no credentials");
}

/** CONNECT has no escapes, but some clients escape it all the same. */
function spellings(login: string, password: string): LoginAttempt[] {
  const decode = (text: string): string => text.replace(/\\[\\cnr]/g, (sequence) => ESCAPES[sequence] ?? sequence);
  const decoded = { login: decode(login), password: decode(password) };
  return decoded.login === login && decoded.password === password ? [decoded] : [{ login, password }, decoded];
}
