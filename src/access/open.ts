import type { Clock } from "../broker/clock.ts";
import type { LogWriter } from "../broker/log.ts";
import { BoundedMap } from "../broker/primitives/bounded-map.ts";
import { type AccessFiles, type AccessSettings, readAccessFiles } from "./access-files.ts";
import {
  AuthenticationError,
  type Credentials,
  type Gatekeeper,
  GUEST,
  type Login,
  type Principal,
} from "./gatekeeper.ts";
import type { Certificates } from "./network/listener.ts";
import { isLoopback } from "./network/origins.ts";
import type { PasswordHash } from "./passwords/hash.ts";
import type { LoginAttempt, Passwords } from "./passwords/passwords.ts";
import { Policy, unrestricted } from "./policy/policy.ts";
import type { RoleGrant } from "./policy/roles.ts";
import type { Tokens } from "./tokens/tokens.ts";

/** The users of a definitions file. One with no hash can log in only with a token or a certificate. */
export type DefinedUsers = ReadonlyMap<
  string,
  { readonly hash: PasswordHash | undefined; readonly roles: readonly RoleGrant[] }
>;

export interface Access extends Gatekeeper {
  /** The certificates from the latest reload. */
  readonly certificates: Certificates | undefined;
  /** Whether anyone has been given a role in the management app. Once true it stays so, like `requiresLogin`. */
  readonly givesRoles: boolean;
  /** `authenticate`, without the policy for channels. */
  logIn(credentials: Credentials, signal?: AbortSignal): Promise<Login>;
  /** Whether this is a JWT, good or bad, and the server takes JWTs. */
  isToken(text: string): boolean;
  /** Checks a guess at a secret that is no user's, and slows wrong guesses as at a password. Rejects if it is wrong. */
  checkSecret(guess: string, secret: PasswordHash, address: string, signal?: AbortSignal): Promise<unknown>;
  /** By the files that are in force now. A login that has expired or been withdrawn has none. */
  rolesOf(login: Login): readonly RoleGrant[];
  /**
   * Reads the files again. If any file is bad, none takes effect, and this rejects with one line that names the file
   * and the cause. Do not call it while an earlier reload is running.
   */
  reload(defined?: DefinedUsers): Promise<void>;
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
  definedAtStart?: DefinedUsers,
): Promise<Access> {
  const takesTokens = settings.jwtKeyFile || settings.jwksUrl;
  let requiresLogin = requiresLoginWith(settings);
  const tokens = takesTokens ? new (await import("./tokens/tokens.ts")).Tokens(settings, clock, log) : undefined;
  let passwords: Passwords | undefined;
  /** Made on first use, and shared by passwords and other secrets so that one limit covers all the hashing. */
  let hasher: Promise<Passwords> | undefined;
  const openHasher = (): Promise<Passwords> =>
    (hasher ??= import("./passwords/passwords.ts").then(({ Passwords }) => new Passwords(clock)));
  let [hasGuest, givesRoles] = [false, false];
  let definedUsers: DefinedUsers;
  const policy = settings.policyFile ? new Policy() : undefined;
  let files: AccessFiles = {};

  const load = async (defined: DefinedUsers = new Map()): Promise<void> => {
    const hashes = [...defined].flatMap(([login, { hash }]) => (hash ? [[login, hash] as const] : []));
    const read = await readAccessFiles(settings, hashes.length > 0);
    if (read.users || defined.size > 0) passwords = await openHasher();
    [files, definedUsers] = [read, defined];
    // A reload that finds no users must not open the door.
    requiresLogin ||= defined.size > 0;
    givesRoles ||= files.rules?.some(({ manage }) => manage) || [...defined.values()].some(({ roles }) => roles[0]);
    if (files.rules?.every(({ manage, actions }) => manage && actions.length === 0))
      log.warn("The policy gives only roles, so it denies every client all channels. Add a rule with Read or Write");
    if (givesRoles && !requiresLogin)
      log.warn("The policy gives roles, but nobody can log in. Set STOMPGATE_USERS_FILE");
    if (files.rules?.some(({ manage, actions }) => manage && actions.length > 0))
      log.warn("A rule has both Manage and Channel. Its role holds for every channel, since only VHost limits a role");
    hasGuest = defined.has(GUEST) && !files.users?.has(GUEST);
    tokens?.use(files.tokenKeys ?? []);
    passwords?.use(new Map([...(files.users ?? []), ...hashes.filter(([login]) => !files.users?.has(login))]));
    if (files.rules) policy?.use(files.rules);
  };
  await load(definedAtStart);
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

  const logIn: Access["logIn"] = async (credentials, signal) => {
    if (!requiresLogin) return { identity: "" };
    const finish = beginLogin();
    const checkers = { tokens, passwords, certificates: () => files.certificates };
    const { address, certificate, login: named, passcode, authorization } = credentials;
    const hasCredentials = named || passcode || certificate || (tokens && authorization);
    // RabbitMQ takes a client that gives no credentials for its guest.
    const isGuest = hasGuest && settings.profile === "rabbitmq" && !hasCredentials && isLoopback(address);
    const given = isGuest ? { address, login: GUEST, passcode: GUEST } : credentials;
    const login = finish(await identify(given, checkers, signal));
    if (hasGuest && login.identity === GUEST && !isLoopback(address))
      throw new AuthenticationError("the user guest may log in only from loopback", "guest from afar");
    const why = login.whyWithdrawn?.();
    if (why) throw new AuthenticationError(why, "login withdrawn");
    return login;
  };

  return {
    get requiresLogin() {
      return requiresLogin;
    },
    get givesRoles() {
      return givesRoles;
    },
    get certificates() {
      return files.certificates;
    },
    logIn,
    authenticate: async (credentials, signal) => principalOf(await logIn(credentials, signal)),
    isToken: (text) => tokens?.isToken(text) === true,
    checkSecret: async (password, secret, address, signal) =>
      (await openHasher()).verify([{ login: "", password }], address, signal, secret),
    rolesOf(login) {
      const { identity, endsAt = Number.POSITIVE_INFINITY } = login;
      // The identity is "" where anyone may connect, and a rule for ".*" would match that.
      if (identity === "" || endsAt <= clock.now() || login.whyWithdrawn?.()) return [];
      return [...(policy?.managementRolesOf(login) ?? []), ...(definedUsers.get(identity)?.roles ?? [])];
    },
    principalOf,
    reload: load,
    logOut: (identity) => void loggedOut.set(identity, ++logOuts),
    beginLogin,
    close() {
      void hasher?.then((each) => each.close());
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
  { login = "", passcode, padded, authorization = "", certificate, address }: Credentials,
  { tokens, passwords, certificates }: Checkers,
  signal: AbortSignal | undefined,
): Promise<Login> {
  if (passcode && tokens?.isToken(passcode)) return tokens.verify(passcode);
  if (tokens && !(passcode && passwords)) {
    const token = /^Bearer /i.test(authorization) || tokens.isToken(authorization) ? authorization : passcode;
    if (token) return tokens.verify(token);
  }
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
    tokens && "a JWT as the passcode or in an Authorization header",
    certificates()?.clientCa &&
      "a client certificate, over TLS, from its CA and with one common name, or else an alternative name",
  ];
  throw new AuthenticationError(`this server needs ${ways.filter(Boolean).join(", or ")}`, "no credentials");
}

/** STOMP says that CONNECT's headers are not escaped, but some clients escape them. So both readings are tried. */
function spellings(login: string, password: string): LoginAttempt[] {
  const decode = (text: string): string => text.replace(/\\[\\cnr]/g, (sequence) => ESCAPES[sequence] ?? sequence);
  const decoded = { login: decode(login), password: decode(password) };
  return decoded.login === login && decoded.password === password ? [decoded] : [{ login, password }, decoded];
}
