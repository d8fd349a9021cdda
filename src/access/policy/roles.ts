// What someone may do in the management app. The dashboard reads this too, so it imports nothing.

/** Each role may do all that those before it may. */
export const ROLES = ["monitor", "inspect", "operate"] as const;
export type Role = (typeof ROLES)[number];

export interface RoleGrant {
  readonly role: Role;
  /** The virtual hosts that the role is limited to. Without it, the role holds for the whole server. */
  readonly hosts?: { test(host: string): boolean } | undefined;
}

export function includes(held: Role | null | undefined, needed: Role): boolean {
  return ROLES.indexOf(held as Role) >= ROLES.indexOf(needed);
}

export function highestOf(grants: readonly { readonly role: Role }[]): Role | undefined {
  return ROLES.findLast((role) => grants.some((grant) => grant.role === role));
}
