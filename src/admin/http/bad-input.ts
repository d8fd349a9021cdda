// What is wrong with a request, in words.
import { Buffer } from "node:buffer";
import { z } from "@hono/zod-openapi";
import type { Context, MiddlewareHandler } from "hono";
import { matchedRoutes } from "hono/route";
import { type AdminApp, type AdminEnvironment, refuse } from "./envelope.ts";

const MAX_REQUEST_BYTES = 2 * 1024 * 1024;

const TYPES: Readonly<Record<string, string>> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a JSON object",
};
const UNITS: Readonly<Record<string, string>> = { string: "character", array: "item" };

function bound(word: string, origin: string, limit: number | bigint): string {
  const unit = UNITS[origin];
  return unit ? `it must have ${word} ${limit} ${unit}${limit === 1 ? "" : "s"}` : `it must be ${word} ${limit}`;
}

function problemIn(issue: z.core.$ZodIssue): string {
  // Any other message is one of ours.
  if (!/^(Invalid|Too|Unrecognized) /.test(issue.message)) return issue.message;
  if (issue.code === "invalid_type") return `it must be ${TYPES[issue.expected] ?? issue.expected}`;
  if (issue.code === "invalid_value") return `it must be one of ${issue.values.join(", ")}`;
  if (issue.code === "too_small") return bound("at least", issue.origin, issue.minimum);
  if (issue.code === "too_big") return bound("at most", issue.origin, issue.maximum);
  if (issue.code === "unrecognized_keys")
    return `it has no field called ${issue.keys.map((key) => JSON.stringify(key)).join(" or ")}`;
  if (issue.code === "invalid_format" && issue.format === "datetime")
    return "it must be a time such as 2030-01-31T12:00:00Z";
  return "it is not in the form that /api/openapi.json describes";
}

export function inWords({ issues: [issue] }: z.ZodError, whole = "The request"): string {
  return issue ? `${issue.path.join(".") || whole}: ${problemIn(issue)}` : `${whole} is not valid`;
}

export function describedAs(schema: z.ZodType): object {
  const { $schema: _, ...described } = z.toJSONSchema(schema, { io: "input" });
  return described;
}

/** For a route's description. The library would take a body of another content type for none at all. */
export function optionalBody(schema: z.ZodType): { description: string; content: Record<string, { schema: object }> } {
  return { description: "", content: { "application/json": { schema: describedAs(schema) } } };
}

export async function readOptionalBody<T extends z.ZodType>(
  context: Context<AdminEnvironment>,
  schema: T,
): Promise<z.output<T>> {
  const text = await context.req.text();
  let given: unknown;
  try {
    given = JSON.parse(text.trim() || "{}");
  } catch {
    refuse(400, "The request's body is not JSON");
  }
  const { data, error } = schema.safeParse(given);
  return error ? refuse(400, inWords(error)) : (data as z.output<T>);
}

/** Hono's own limit fails on the Node adapter's requests, if they have no Content-Length. */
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

/** A parameter or body that was meant to narrow an action must not be passed over. */
export function onlyKnownInput(app: AdminApp): MiddlewareHandler<AdminEnvironment> {
  return async (context, next) => {
    const { method } = context.req;
    if (method === "GET" || method === "HEAD") return next();
    const path = matchedRoutes(context)
      .at(-1)
      ?.path.replace(/:(\w+)/g, "{$1}");
    const [route] = app.openAPIRegistry.definitions.flatMap((each) =>
      each.type === "route" && each.route.path === path && each.route.method === method.toLowerCase() ? each.route : [],
    );
    if (!route) return next();
    const { query, body } = route.request ?? {};
    const known = query instanceof z.ZodObject ? Object.keys(query.shape) : [];
    const unknown = [...new URL(context.req.url).searchParams.keys()].find((name) => !known.includes(name));
    if (unknown !== undefined) {
      const advice = known.length > 0 ? `only ${known.join(" and ")}` : "none";
      refuse(400, `Nothing was done: this route has no parameter ${JSON.stringify(unknown)}. It takes ${advice}`);
    }
    if (!body) await readOptionalBody(context, z.strictObject({}));
    return next();
  };
}
