import type { MiddlewareHandler } from "hono";
import { isLoopback } from "../../access/network/origins.ts";
import { type AdminEnvironment, refuse } from "./envelope.ts";

/** A proxy may have ended TLS, so the server cannot know its own scheme, and takes the origin's. */
function isOwn(origin: string, host: string): boolean {
  const own = `${origin.split(":")[0]}://${host}`;
  return URL.canParse(own) && origin !== "null" && new URL(own).origin === origin;
}

/** Only our own pages may call us. */
export const sameOrigin: MiddlewareHandler<AdminEnvironment> = (context, next) => {
  const origin = context.req.header("origin");
  if (origin !== undefined && !isOwn(origin, context.req.header("host") ?? new URL(context.req.url).host)) {
    refuse(403, "Requests from another web page's Origin are refused");
  }
  return next();
};

/** Against DNS rebinding: a page that points its own name at 127.0.0.1 passes `sameOrigin`, but its Host is foreign. */
export const loopbackHost: MiddlewareHandler<AdminEnvironment> = (context, next) => {
  if (!isLoopback(new URL(context.req.url).hostname)) {
    refuse(403, "Without STOMPGATE_ADMIN_TOKEN or roles, the Host must be localhost or a loopback address");
  }
  return next();
};

/** An image or a link on another page sends no Origin, but the browser still says where it came from. */
export const notCrossSite: MiddlewareHandler<AdminEnvironment> = (context, next) => {
  if (context.req.header("sec-fetch-site")?.endsWith("-site")) refuse(403, "Requests from another site are refused");
  return next();
};
