// Who is calling, and what they may do in each virtual host.
import { Buffer } from "node:buffer";
import { timingSafeEqual } from "node:crypto";
import type { Context, MiddlewareHandler } from "hono";
import { AuthenticationError, GUEST, type Login } from "../../access/gatekeeper.ts";
import { isLoopback } from "../../access/network/origins.ts";
import { digestOf } from "../../access/passwords/hash.ts";
import { highestOf, includes, type Role, type RoleGrant } from "../../access/policy/roles.ts";
import { DEFAULT_HOST, prefixOfHost } from "../../broker/channel.ts";
import { shownNameOf } from "../../broker/shown-name.ts";
import type { LogFields } from "../../telemetry/telemetry.ts";
import { type AdminOptions, needsCredentials } from "../options.ts";
import { type AdminEnvironment, refuse } from "./envelope.ts";

const FULL_CONTROL: readonly RoleGrant[] = [{ role: "operate" }];
const TOKEN_HOLDER = "(admin token)";
const GUEST_REFUSAL = "guest's usual password works only at a loopback address, with no proxy and no admin token set";

interface HttpCaller {
  readonly address: string | undefined;
  /** The method and the path. */
  readonly request: string;
}

export class Operator {
  /** Undefined where nobody has to log in. */
  readonly name: string | undefined;
  /** The role that is not limited to hosts. */
  readonly role: Role | undefined;
  /** By virtual host, the role that is higher there. */
  readonly hostRoles = new Map<string, Role>();
  /** The same operator, by the files that are in force at the call. For a request that lasts. */
  readonly anew: () => Operator;
  readonly #options: AdminOptions;
  readonly #caller: HttpCaller;

  /** Without a login, the operator has full control. */
  constructor(options: AdminOptions, caller: HttpCaller, name?: string, login?: Login) {
    const grants = login ? options.access.rolesOf(login) : FULL_CONTROL;
    this.name = name;
    this.role = highestOf(grants.filter(({ hosts }) => !hosts));
    this.anew = () => new Operator(options, caller, name, login);
    this.#options = options;
    this.#caller = caller;
    if (grants.every(({ hosts }) => !hosts)) return;
    for (const host of new Set([DEFAULT_HOST, ...options.hosts.definitions.hosts.keys()])) {
      const names = host === DEFAULT_HOST ? [host, ...options.settings.defaultVhost] : [host];
      const role = highestOf(grants.filter(({ hosts }) => names.some((each) => hosts?.test(each))));
      if (role && !includes(this.role, role)) this.hostRoles.set(host, role);
    }
  }

  /** The fields that name the operator in the audit trail. */
  get signature(): LogFields {
    const { address } = this.#caller;
    return { operator: this.name ?? address, operator_addr: address };
  }

  /** With no host, this asks about the whole server. */
  may(role: Role, host: string | undefined): boolean {
    return includes(this.role, role) || (host !== undefined && includes(this.hostRoles.get(host), role));
  }

  /** The prefixes of the hosts in which the operator has the role. Undefined means all. */
  prefixesFor(role: Role): string[] | undefined {
    if (includes(this.role, role)) return undefined;
    return [...this.hostRoles].flatMap(([host, held]) => (includes(held, role) ? prefixOfHost(host) : []));
  }

  require(role: Role, host: string | undefined): void {
    if (this.may(role, host)) return;
    this.#deny(role, host === undefined ? ", not limited to virtual hosts" : ` in the virtual host ${host}`, host);
  }

  requireSomewhere(role: Role): void {
    if (this.prefixesFor(role)?.length === 0) this.#deny(role, "");
  }

  #deny(role: Role, where: string, vhost?: string): never {
    const { request } = this.#caller;
    this.#options.monitor.audit("access.denied", { listener: "admin", ...this.signature, request, needs: role, vhost });
    const [other] = this.prefixesFor(role) ?? [];
    const hint = vhost === DEFAULT_HOST && other ? `. To name another host, begin with ${shownNameOf(other)}` : "";
    refuse(403, `This needs the role ${role}${where}, which ${this.name} does not have${hint}`);
  }
}

/** Lets only those through who have some role. Each route then asks for its own. */
export function identifying(options: AdminOptions): MiddlewareHandler<AdminEnvironment> {
  return async (context, next) => {
    const operator = await operatorOf(context, options).catch((error: unknown) => {
      if (!(error instanceof AuthenticationError)) throw error;
      const { reason, message } = error;
      if (context.req.header("authorization"))
        options.monitor.audit("auth.failure", { listener: "admin", remote_addr: context.get("peer"), reason });
      // A challenge for Basic would make a browser open its own dialog over the dashboard's sign-in.
      if (options.access.givesRoles && !context.req.header("x-requested-with"))
        context.header("WWW-Authenticate", 'Basic realm="stompgate", charset="UTF-8"');
      context.header("WWW-Authenticate", 'Bearer realm="stompgate"', { append: true });
      refuse(401, message.charAt(0).toUpperCase() + message.slice(1).replace("passcode", "password"));
    });
    operator.requireSomewhere("monitor");
    context.set("operator", operator);
    context.env.exchange?.noteAdmitted();
    return next();
  };
}

/** Everybody knows the guest's password, so it opens the app only where the app would be open with no roles. */
function isOpenToGuest({ req }: Context, { settings }: AdminOptions): boolean {
  return !settings.adminToken && isLoopback(new URL(req.url).hostname) && !req.header("x-forwarded-for");
}

async function operatorOf(context: Context<AdminEnvironment>, options: AdminOptions): Promise<Operator> {
  const { access, settings } = options;
  const { authorized } = context.env;
  const caller = { address: context.get("peer"), request: `${context.req.method} ${context.req.path}` };
  const as = (login: Login): Operator => new Operator(options, caller, login.identity, login);
  if (typeof authorized === "object") return as(authorized);
  if (authorized || !needsCredentials(options)) return new Operator(options, caller);

  const [address, { signal }] = [caller.address ?? "", context.req.raw];
  const [, scheme = "", sent = ""] = /^(\w+) +(.+)$/s.exec(context.req.header("authorization") ?? "") ?? [];
  const takesLogins = access.givesRoles && access.requiresLogin;
  if (/^basic$/i.test(scheme) && takesLogins) {
    const [, login, passcode] = /^([^:]*):(.+)$/s.exec(Buffer.from(sent, "base64").toString()) ?? [];
    if (login === GUEST && passcode === GUEST && !isOpenToGuest(context, options))
      throw new AuthenticationError(GUEST_REFUSAL, "guest from afar");
    if (passcode) return as(await access.logIn({ login, passcode, address }, signal));
  }
  if (/^bearer$/i.test(scheme)) {
    // A header holds bytes, and a token is UTF-8.
    const given = Buffer.from(sent, "latin1").toString();
    // A header's edges are trimmed on the way, so a token saved with a line end could otherwise never match.
    const secret = settings.adminToken ? digestOf(settings.adminToken.trim()) : undefined;
    // The admin token may itself have the form of a JWT.
    if (takesLogins && access.isToken(given) && !(secret && timingSafeEqual(digestOf(given).key, secret.key)))
      return as(await access.logIn({ passcode: given, address }, signal));
    if (secret) {
      await access.checkSecret(given, secret, address, signal).catch((error: AuthenticationError) => {
        throw error.reason.startsWith("wrong") ? new AuthenticationError("the token is wrong", "wrong token") : error;
      });
      return new Operator(options, caller, TOKEN_HOLDER);
    }
  }
  const ways = [
    takesLogins && "a login and password as Authorization: Basic, or a JWT as Authorization: Bearer",
    settings.adminToken && "STOMPGATE_ADMIN_TOKEN in the header Authorization: Bearer <token>",
  ].filter(Boolean);
  const none = "the policy gives roles, but there is no way to log in; set STOMPGATE_USERS_FILE or STOMPGATE_JWKS_URL";
  throw new AuthenticationError(ways.length > 0 ? `send ${ways.join(", or ")}` : none, "no usable credentials");
}
