// How a route is defined. One definition validates the request and describes the route in the OpenAPI document.

import { type RouteConfig, z } from "@hono/zod-openapi";
import type { Context, MiddlewareHandler } from "hono";
import type { Role } from "../../access/policy/roles.ts";
import { DEFAULT_HOST, hostOf } from "../../broker/channel.ts";
import { shownNameOf } from "../../broker/shown-name.ts";
import type { LogFields } from "../../telemetry/telemetry.ts";
import { ActionRecord } from "../action-record.ts";
import type { AdminOptions } from "../options.ts";
import { anyBodyAsJson, onlyKnownInput } from "./bad-input.ts";
import { type AdminApp, type AdminEnvironment, refuse } from "./envelope.ts";
import type { Operator } from "./operator.ts";

/** Adds the event `operator.<action>` to the audit trail, under the caller's name. The answer waits for that. */
export type AuditOperator = (action: string, fields: LogFields) => void;

type MethodAndPath = `${"GET" | "POST" | "DELETE"} /${string}`;

export interface OperatorCall {
  readonly operator: Operator;
  readonly audit: AuditOperator;
}

/** A request that has passed its route's schemas. */
interface RouteCall<Params, Query, Body> extends OperatorCall {
  readonly params: Params;
  readonly query: Query;
  readonly body: Body;
  readonly context: Context<AdminEnvironment>;
}

interface RouteDefinition<Params, Query, Body, Result> {
  readonly summary: string;
  /**
   * The caller has this role in some virtual host, and in the host of the channel that `params.name` gives. The handler
   * must check any other host that it reads or changes.
   */
  readonly role: Role;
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
  readonly actions: ActionRecord;
  readonly #app: AdminApp;

  constructor(app: AdminApp, options: AdminOptions) {
    this.actions = new ActionRecord(options);
    this.#app = app;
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
    definition: RouteDefinition<Params, Query, Body, Response>,
  ): void {
    const { summary, role, params, query, body, isBodyOptional, upload, handle } = definition;
    const [method, path] = route.split(" ") as [string, string];
    const requestBody = upload
      ? { content: { [upload]: { schema: { type: "string" } as const } } }
      : body && { description: "", required: !isBodyOptional, content: { "application/json": { schema: body } } };
    const middleware: MiddlewareHandler<AdminEnvironment>[] = [
      (context, next) => {
        context.get("operator").requireSomewhere(role);
        return next();
      },
    ];
    if (method !== "GET") middleware.push(onlyKnownInput(Object.keys(query?.shape ?? {}), requestBody !== undefined));
    if (isBodyOptional) middleware.push(anyBodyAsJson);
    const config: RouteConfig = {
      method: method.toLowerCase() as RouteConfig["method"],
      path,
      summary,
      "x-role": role,
      middleware,
      request: { params, query, body: requestBody },
      responses: {
        200: success,
        default: envelopeOf("A refusal or failure; `error_string` names the cause", z.null()),
      },
    };
    type Validated = { out: { param: Params; query: Query; json: Body } };
    this.#app.openapi(config, async (context: Context<AdminEnvironment, string, Validated>) => {
      const { req } = context;
      const operator = context.get("operator");
      const { name } = (req.valid("param") ?? {}) as { name?: string };
      if (name !== undefined) operator.require(role, hostOf(name));
      const records: Promise<string | undefined>[] = [];
      const audit: AuditOperator = (action, fields) =>
        void records.push(this.actions.add(action, { ...asShown(fields), ...operator.signature }));
      const given = { params: req.valid("param"), query: req.valid("query"), body: req.valid("json") };
      const answering = async (): Promise<Response> => handle({ ...given, operator, audit, context });
      const answer = await answering().finally(() => Promise.all(records));
      const failure = (await Promise.all(records)).find(Boolean);
      // A read is answered even so, or a failing disk would stand in the way of saving what is on it.
      if (failure && method !== "GET") refuse(500, `It was done, but the audit trail could not store that: ${failure}`);
      return answer;
    });
  }
}

/** Gives channels the names that operators know, and adds the virtual host of `channel`. */
function asShown(fields: LogFields): LogFields {
  const { channel, to, vhost = channel && hostOf(String(channel)) } = fields;
  const shown = (name: LogFields[string]): LogFields[string] => name && shownNameOf(String(name));
  return { ...fields, channel: shown(channel), to: shown(to), vhost: vhost === DEFAULT_HOST ? undefined : vhost };
}
