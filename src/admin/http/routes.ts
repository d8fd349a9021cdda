// How a route is defined. One definition validates the request and describes the route in the OpenAPI document.

import { type RouteConfig, z } from "@hono/zod-openapi";
import type { Context, MiddlewareHandler } from "hono";
import { shownNameOf } from "../../broker/shown-name.ts";
import type { Monitor } from "../../telemetry/monitor.ts";
import type { LogFields } from "../../telemetry/telemetry.ts";
import { anyBodyAsJson, onlyKnownInput } from "./bad-input.ts";
import type { AdminApp, AdminEnvironment } from "./envelope.ts";

/** Adds the event `operator.<action>` to the audit trail, with the caller's address. */
export type AuditOperator = (action: string, fields: LogFields) => void;

type MethodAndPath = `${"GET" | "POST" | "DELETE"} /${string}`;

/** A request that has passed its route's schemas. */
interface RouteCall<Params, Query, Body> {
  readonly params: Params;
  readonly query: Query;
  readonly body: Body;
  readonly audit: AuditOperator;
  readonly context: Context<AdminEnvironment>;
}

interface RouteDefinition<Params, Query, Body, Result> {
  readonly summary: string;
  readonly params?: z.ZodObject & z.ZodType<Params>;
  readonly query?: z.ZodObject & z.ZodType<Query>;
  /** The schema of a JSON body. */
  readonly body?: z.ZodType<Body>;
  readonly isBodyOptional?: true;
  /** In place of `body`: the media type of an upload, which the handler reads as it arrives. */
  readonly upload?: string;
  handle(call: RouteCall<Params, Query, Body>): Result | Promise<Result>;
}

/** Describes KubeMQ's envelope, which wraps every result and every failure. */
function envelopeOf(description: string, data: z.ZodType): RouteConfig["responses"][string] {
  const schema = z.object({ error: z.boolean(), error_string: z.string(), data });
  return { description, content: { "application/json": { schema } } };
}

export class Routes {
  readonly #app: AdminApp;
  readonly #monitor: Monitor;

  constructor(app: AdminApp, monitor: Monitor) {
    this.#app = app;
    this.#monitor = monitor;
  }

  /** Adds a route whose handler returns the envelope's `data`, in the shape `answer`. */
  json<Params, Query, Body, Data>(
    route: MethodAndPath,
    definition: RouteDefinition<Params, Query, Body, NoInfer<Data>> & { readonly answer: z.ZodType<Data> },
  ): void {
    this.#add(route, envelopeOf("Success", definition.answer), {
      ...definition,
      handle: async (call) =>
        call.context.json({ error: false, error_string: "", data: await definition.handle(call) }),
    });
  }

  /** Adds a route whose handler makes its own response, which `answer` describes in words. */
  raw<Params, Query, Body>(
    route: MethodAndPath,
    definition: RouteDefinition<Params, Query, Body, Response> & { readonly answer: string },
  ): void {
    this.#add(route, { description: definition.answer }, definition);
  }

  #add<Params, Query, Body>(
    route: MethodAndPath,
    success: RouteConfig["responses"][string],
    { summary, params, query, body, isBodyOptional, upload, handle }: RouteDefinition<Params, Query, Body, Response>,
  ): void {
    const [method, path] = route.split(" ") as [string, string];
    const requestBody = upload
      ? { content: { [upload]: { schema: { type: "string" } as const } } }
      : body && { description: "", required: !isBodyOptional, content: { "application/json": { schema: body } } };
    const middleware: MiddlewareHandler<AdminEnvironment>[] = [];
    if (method !== "GET") middleware.push(onlyKnownInput(Object.keys(query?.shape ?? {}), requestBody !== undefined));
    if (isBodyOptional) middleware.push(anyBodyAsJson);
    const config: RouteConfig = {
      method: method.toLowerCase() as RouteConfig["method"],
      path,
      summary,
      middleware,
      request: { params, query, body: requestBody },
      responses: {
        200: success,
        default: envelopeOf("A refusal or failure; `error_string` names the cause", z.null()),
      },
    };
    type Validated = { out: { param: Params; query: Query; json: Body } };
    this.#app.openapi(config, (context: Context<AdminEnvironment, string, Validated>) =>
      handle({
        params: context.req.valid("param"),
        query: context.req.valid("query"),
        body: context.req.valid("json"),
        audit: (action, fields) => {
          const names = ["channel", "to"].flatMap((key) =>
            fields[key] ? [[key, shownNameOf(String(fields[key]))]] : [],
          );
          this.#monitor.audit(`operator.${action}`, {
            ...fields,
            ...Object.fromEntries(names),
            operator: context.get("peer"),
          });
        },
        context,
      }),
    );
  }
}
