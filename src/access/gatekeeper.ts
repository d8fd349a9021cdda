import type { ClientBroker } from "../broker/broker.ts";
import type { Pattern } from "../broker/message.ts";
import type { Claims } from "./claims.ts";
import type { ClientCertificate } from "./network/listener.ts";
import type { Permissions } from "./policy/permissions.ts";

/** RabbitMQ's own user, whose password everybody knows. */
export const GUEST = "guest";

export type Permission = "read" | "write";

export interface Credentials {
  readonly login?: string | undefined;
  /** A password, or a JWT. */
  readonly passcode?: string | undefined;
  /** The login and passcode before any spaces around them were trimmed. A password can begin or end in a space. */
  readonly padded?: { readonly login: string; readonly password: string };
  /** CONNECT's `Authorization` header, in which some clients give a JWT. */
  readonly authorization?: string | undefined;
  readonly certificate?: ClientCertificate | undefined;
  /** The peer's IP address, without its port. */
  readonly address: string;
}

/** Who someone has proved to be. */
export interface Login {
  /** "" where anyone may connect. */
  readonly identity: string;
  readonly claims?: Claims | undefined;
  /** The date at which the connection must end, because its token expires. */
  readonly endsAt?: number | undefined;
  /** Once the login has been withdrawn, as by removing its user, returns why, in words for the client. */
  readonly whyWithdrawn?: (() => string | undefined) | undefined;
}

/** Someone who has been let in. */
export interface Principal extends Omit<Login, "claims"> {
  /**
   * The token's claims that the current policy has rules about, if any. A durable subscription stores these, so that
   * the policy can be applied while its owner is not connected.
   */
  roles(): Record<string, string[]> | undefined;
  /**
   * `channel` has no wildcard. Follows the policy in force now, and is cheap enough to ask for every message.
   * To read an exclusive queue, `connection` must be the id of the connection that holds the queue.
   */
  may(action: Permission, pattern: Pattern, channel: string, connection?: string): boolean;
  /** Whether any rule lets it read in this pattern. A wildcard subscription needs that, then `may` for each message. */
  mayReadSome(pattern: Pattern): boolean;
}

/** Someone who has been let into a virtual host. */
export interface Tenant extends Principal {
  readonly host: string;
  /** The definitions file's limits for that host and this user. */
  readonly maxConnections: Readonly<Partial<Record<"host" | "user", number | undefined>>>;
  /** Its messages may name another user as their sender. */
  readonly mayImpersonate: boolean;
  /** False for a name that would lead into another virtual host. */
  mayName(channel: string): boolean;
  /** Its entry in the definitions that are in force, if it has one. */
  permissions(): Permissions | undefined;
}

/** Takes someone into the virtual host that they name, or "" for none. Throws a `BrokerError` if they may not enter. */
export type Enter<B = ClientBroker> = (principal: Principal, host: string) => { tenant: Tenant; broker: B };

/** `message` is for the client and `reason` for the audit log. Neither holds a secret. */
export class AuthenticationError extends Error {
  override readonly name = "AuthenticationError";
  readonly reason: string;

  constructor(message: string, reason: string) {
    super(message);
    this.reason = reason;
  }
}

export interface Gatekeeper {
  /** False when no way to log in is set up, so that anyone may connect. */
  readonly requiresLogin: boolean;
  /** Rejects with an `AuthenticationError`. Aborting gives up a place in the line for password checks. */
  authenticate(credentials: Credentials, signal?: AbortSignal): Promise<Principal>;
  /** For someone who logged in elsewhere, or earlier. */
  principalOf(login: Login): Principal;
}
