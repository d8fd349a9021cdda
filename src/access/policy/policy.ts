import { DEFAULT_HOST } from "../../broker/channel.ts";
import type { Pattern } from "../../broker/message.ts";
import { type Claims, valuesOf } from "../claims.ts";
import type { Login, Permission, Principal, Tenant } from "../gatekeeper.ts";
import type { PolicyRule } from "./policy-file.ts";
import type { RoleGrant } from "./roles.ts";

/** The cache's size limit, for all identities together. A full cache is emptied. */
const MAX_CACHED_DECISIONS = 32_768;
const LONGEST_CACHED_NAME = 512;

// A set of permissions is a number with one bit for each pattern and action.
const READ_BITS = { queues: 1, events: 4, store: 16, commands: 64, queries: 256 } satisfies Record<Pattern, number>;

function bitOf(action: Permission, pattern: Pattern): number {
  return action === "read" ? READ_BITS[pattern] : READ_BITS[pattern] << 1;
}

function permissionsOf(rules: Grants["rules"]): number {
  let permissions = 0;
  for (const { patterns, actions } of rules)
    for (const pattern of patterns) for (const action of actions) permissions |= bitOf(action, pattern);
  return permissions;
}

/** What the rules give one identity with certain claims. */
interface Grants {
  readonly rules: readonly (PolicyRule & { readonly channel: RegExp })[];
  readonly byChannel: Map<string, number>;
  /** Set when the cache is emptied or the rules change. */
  stale: boolean;
}

/** The rules in force, and the decisions made from them. */
export class Policy {
  #rules: readonly PolicyRule[] = [];
  readonly #grants = new Map<string, Grants>();
  #cached = 0;

  get cachedDecisions(): number {
    return this.#cached;
  }

  /** Applies at once to every principal, old and new. */
  use(rules: readonly PolicyRule[]): void {
    this.#rules = rules;
    this.#forget();
  }

  principal({ identity, claims = {}, endsAt, whyWithdrawn }: Login): Principal {
    let grants = this.#grantsOf(identity, claims);
    // Most messages go to the same channel as the message before, and comparing two names is cheaper than a lookup.
    let lastChannel: string | undefined;
    let permissions = 0;
    return {
      identity,
      endsAt,
      whyWithdrawn,
      roles: () => this.#rolesIn(claims),
      may: (action, pattern, channel) => {
        if (grants.stale || channel !== lastChannel) {
          if (grants.stale) grants = this.#grantsOf(identity, claims);
          permissions = grants.byChannel.get(channel) ?? this.#decide(grants, channel);
        }
        lastChannel = channel;
        return (permissions & bitOf(action, pattern)) !== 0;
      },
      mayReadSome: (pattern) => (permissionsOf(this.#grantsOf(identity, claims).rules) & bitOf("read", pattern)) !== 0,
    };
  }

  managementRolesOf({ identity, claims = {} }: Login): RoleGrant[] {
    return this.#grantsOf(identity, claims).rules.flatMap(({ manage }) => manage ?? []);
  }

  #rolesIn(claims: Claims): Record<string, string[]> | undefined {
    const roles = new Map<string, string[]>();
    for (const [name, wanted] of this.#rules.flatMap((rule) => rule.claims)) {
      const role = valuesOf(claims, name).find((value) => wanted.test(value));
      if (role !== undefined) roles.set(name, [...new Set(roles.get(name)).add(role)]);
    }
    return roles.size > 0 ? Object.fromEntries(roles) : undefined;
  }

  #grantsOf(identity: string, claims: Claims): Grants {
    const roles = this.#rolesIn(claims) ?? {};
    const key = JSON.stringify([identity, roles]);
    const known = this.#grants.get(key);
    if (known) return known;
    this.#countEntry();
    const rules = this.#rules
      .filter((rule) => rule.identity.test(identity) && (identity !== "" || rule.channel instanceof RegExp))
      .filter((rule) => rule.claims.every(([name, wanted]) => valuesOf(roles, name).some((role) => wanted.test(role))))
      .map(({ channel, ...rule }) => ({ ...rule, channel: channel instanceof RegExp ? channel : channel(identity) }));
    const grants = { rules, byChannel: new Map<string, number>(), stale: false };
    this.#grants.set(key, grants);
    return grants;
  }

  #decide(grants: Grants, channel: string): number {
    const permissions = permissionsOf(grants.rules.filter((rule) => rule.channel.test(channel)));
    if (channel.length > LONGEST_CACHED_NAME) return permissions;
    // The key is a copy, because a name that is a slice of a frame's headers would keep all those headers in memory.
    grants.byChannel.set(Buffer.from(channel, "utf16le").toString("utf16le"), permissions);
    this.#countEntry();
    return permissions;
  }

  #countEntry(): void {
    if (++this.#cached >= MAX_CACHED_DECISIONS) this.#forget();
  }

  #forget(): void {
    for (const grants of this.#grants.values()) {
      grants.stale = true;
      grants.byChannel.clear();
    }
    this.#grants.clear();
    this.#cached = 0;
  }
}

/** For a server with no policy. */
export function unrestricted({ identity, endsAt, whyWithdrawn }: Login): Principal {
  return { identity, endsAt, whyWithdrawn, roles: () => undefined, may: always, mayReadSome: always };
}

/** The operator, or the application that embeds the server. */
export const UNRESTRICTED: Tenant = {
  ...unrestricted({ identity: "" }),
  host: DEFAULT_HOST,
  maxConnections: {},
  mayImpersonate: true,
  mayName: always,
  permissions: () => undefined,
};

function always(): boolean {
  return true;
}
