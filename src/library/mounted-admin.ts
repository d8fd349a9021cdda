import { needsCredentials } from "../admin/options.ts";
import type { Server } from "../server/launch.ts";
import { pathSentIn, peerOf } from "./http-peer.ts";
import type { User } from "./start.ts";

type Authorization = boolean | User | undefined;

export interface AdminAccess {
  /**
   * The application's own check for `admin`. `true` gives full control. A user has the roles that the policy gives, and
   * is named in the audit trail.
   */
  readonly authorizeAdmin?: ((request: Request) => Authorization | Promise<Authorization>) | undefined;
}

/**
 * The management app for an application's own HTTP server. Unlike our own port it never trusts loopback, because
 * behind a proxy on this machine every request comes from there.
 */
export function mountedAdmin(
  { admin, adminOptions }: Server,
  { authorizeAdmin }: AdminAccess,
): (request: Request, environment?: unknown) => Promise<Response> {
  const reason = authorizeAdmin
    ? "The application's authorizeAdmin refused this request"
    : "The management app serves nothing here until startServer is given roles, adminToken or authorizeAdmin";
  return async (request, environment) => {
    const { pathname, search } = new URL(request.url);
    const last = pathname === "/" && pathSentIn(environment)?.split("/").at(-1);
    if (last) return new Response(null, { status: 308, headers: { Location: `./${last}/${search}` } });
    // Read now: the socket forgets it on closing.
    const address = peerOf(request, environment)?.host;
    const answer = await authorizeAdmin?.(request);
    const { identity, claims } = (typeof answer === "object" && answer) || {};
    const authorized = answer === true || (identity && typeof identity === "string" ? { identity, claims } : undefined);
    if (authorized || needsCredentials(adminOptions)) return admin(request, address, { authorized });
    return Response.json({ error: true, error_string: reason, data: null }, { status: 403 });
  };
}
