// The checks on a request's input that a route's own schemas do not make.
import { Buffer } from "node:buffer";
import type { z } from "@hono/zod-openapi";
import type { MiddlewareHandler } from "hono";
import { type AdminEnvironment, refuse } from "./envelope.ts";

const MAX_REQUEST_BYTES = 2 * 1024 * 1024;
const EMPTY_BODY = /^(\{\s*\})?$/;

/** Names the first field that is wrong, or `whole` if the fault is in no one field, and gives zod's reason. */
export function inWords({ issues: [issue] }: z.ZodError, whole = "The request"): string {
  return issue ? `${issue.path.join(".") || whole}: ${issue.message}` : `${whole} is not valid`;
}

/**
 * For a route whose body is optional. Hono's validator refuses an empty body that is labelled as JSON, and also
 * `curl -d`, which labels JSON as a form. So the body is relabelled here, and an empty one becomes `{}`.
 */
export const anyBodyAsJson: MiddlewareHandler<AdminEnvironment> = async (context, next) => {
  const { url, method, signal } = context.req.raw;
  const headers = { ...context.req.header(), "content-type": "application/json" };
  const body = (await context.req.raw.text()).trim() || "{}";
  context.req.raw = new Request(url, { method, headers, signal, body });
  return next();
};

/**
 * Hono's `bodyLimit` cannot be used. For a body with no Content-Length it calls `new Request(request)`, which throws
 * on Node and Deno, because `@hono/node-server` gives the app a stand-in for a `Request`.
 */
export const limitedBody: MiddlewareHandler<AdminEnvironment> = async (context, next) => {
  const { url, method, headers, signal } = context.req.raw;
  const tooLarge = (): never => refuse(413, `A request may hold ${MAX_REQUEST_BYTES} bytes at most`);
  if (Number(headers.get("content-length")) > MAX_REQUEST_BYTES) tooLarge();
  if (headers.has("content-length") && !headers.has("transfer-encoding")) return next();
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of context.req.raw.body?.values({ preventCancel: true }) ?? []) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > MAX_REQUEST_BYTES) tooLarge();
  }
  context.req.raw = new Request(url, { method, headers, signal, body: Buffer.concat(chunks) });
  return next();
};

/** If a parameter or body that was meant to narrow an action were ignored, the action would reach every message. */
export function onlyKnownInput(parameters: string[], takesBody: boolean): MiddlewareHandler<AdminEnvironment> {
  return async (context, next) => {
    const unknown = [...new URL(context.req.url).searchParams.keys()].find((name) => !parameters.includes(name));
    if (unknown !== undefined) {
      const advice = parameters.length > 0 ? `only ${parameters.join(" and ")}` : "none";
      refuse(400, `Nothing was done: this route has no parameter ${JSON.stringify(unknown)}. It takes ${advice}`);
    }
    if (!takesBody && !EMPTY_BODY.test((await context.req.text()).trim()))
      refuse(400, "Nothing was done: this route takes no body");
    return next();
  };
}
