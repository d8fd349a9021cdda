import type { Clock } from "../broker/clock.ts";
import type { LogWriter } from "../broker/log.ts";
import { BoundedMap } from "../broker/primitives/bounded-map.ts";
import { type AccessFiles, type AccessSettings, readAccessFiles } from "./access-files.ts";
import { AuthenticationError, type Credentials, type Gatekeeper, type Login, type Principal } from "./gatekeeper.ts";
import type { Certificates } from "./network/listener.ts";
import type { LoginAttempt, Passwords } from "./passwords/passwords.ts";
import { Policy, unrestricted } from "./policy/policy.ts";
import type { Tokens } from "./tokens/tokens.ts";

export interface Access extends Gatekeeper {
  /** The certificates from the latest reload. */
  readonly certificates: Certificates | undefined;
  /**
   * Reads the files again. If any file is bad, none takes effect, and this rejects with one line that names the file
   * and the cause. Do not call it while an earlier reload is running.
   */
  reload(): Promise<void>;
  /** Withdraws the logins that this identity has made or begun. Later ones are not affected. */
  logOut(identity: string): void;
  /**
   * Call before checking someone's credentials, and pass the resulting login through the returned function. A `logOut`
   * that happens during the check then withdraws that login too.
   */
  beginLogin(): (login: Login) => Login;
  /** Refuses the logins that are still waiting. */
  close(): void;
}

/** A log-out ends open connections at once, so it is remembered only for the logins that are still being checked. */
const REMEMBERED_LOG_OUTS = 10_000;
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

  let logOuts = 0;
  /** By identity, the number of its latest log-out. */
  const loggedOut = new BoundedMap<string, number>(REMEMBERED_LOG_OUTS);
  const beginLogin: Access["beginLogin"] = () => {
    const before = logOuts;
    return (login) => ({
      ...login,
      whyWithdrawn: () =>
        (loggedOut.get(login.identity) ?? 0) > before ? "the application logged this user out" : login.whyWithdrawn?.(),
    });
  };

  return {
    requiresLogin,
    get certificates() {
      return files.certificates;
    },
    async authenticate(credentials, signal) {
      if (!requiresLogin) return principalOf({ identity: "" });
      const finish = beginLogin();
      const checkers = { tokens, passwords, certificates: () => files.certificates };
      const login = finish(await identify(credentials, checkers, signal));
      const why = login.whyWithdrawn?.();
      if (why) throw new AuthenticationError(why, "login withdrawn");
      return principalOf(login);
    },
    principalOf,
    reload: load,
    logOut: (identity) => void loggedOut.set(identity, ++logOuts),
    beginLogin,
    close() {
      passwords?.close();
      tokens?.close();
    },
  };
}

interface Checkers {
  readonly tokens: Tokens | undefined;
  readonly passwords: Passwords | undefined;
  /** The certificates from the latest reload. */
  certificates(): Certificates | undefined;
}

/**
 * If there is a passcode that the server can check, the passcode decides. Otherwise a wrong passcode could fall back on
 * the connection's certificate, which may be a proxy's.
 */
async function identify(
  { login = "", passcode, padded, certificate, address }: Credentials,
  { tokens, passwords, certificates }: Checkers,
  signal: AbortSignal | undefined,
): Promise<Login> {
  if (passcode && tokens && (!passwords || tokens.isToken(passcode))) return tokens.verify(passcode);
  if (passcode && passwords) {
    const isPadded = padded && (padded.login !== login || padded.password !== passcode);
    const asSent = isPadded ? spellings(padded.login.normalize(), padded.password) : [];
    return passwords.verify([...spellings(login.normalize(), passcode), ...asSent], address, signal);
  }
  if (certificate) {
    const whyWithdrawn = (): string | undefined =>
      certificate.isTrustedBy(certificates()) ? undefined : "the CA of this client certificate is no longer trusted";
    return { identity: certificate.name, whyWithdrawn };
  }
  const ways = [
    passwords && "a login and passcode",
    tokens && "a JWT as the passcode",
    certificates()?.clientCa && "a client certificate, over TLS, from its CA and with one common name",
  ];
  throw new AuthenticationError(`this server needs ${ways.filter(Boolean).join(", or ")}`, "no credentials");
}

/** STOMP says that CONNECT's headers are not escaped, but some clients escape them. So both readings are tried. */
function spellings(login: string, password: string): LoginAttempt[] {
  const decode = (text: string): string => text.replace(/\\[\\cnr]/g, (sequence) => ESCAPES[sequence] ?? sequence);
  const decoded = { login: decode(login), password: decode(password) };
  return decoded.login === login && decoded.password === password ? [decoded] : [{ login, password }, decoded];
}
