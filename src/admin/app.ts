import { OpenAPIHono, z } from "@hono/zod-openapi";
import type { Context, MiddlewareHandler } from "hono";
import { except } from "hono/combine";
import { HTTPException } from "hono/http-exception";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { offers } from "../broker/capabilities.ts";
import { BrokerError } from "../broker/errors.ts";
import { shownNameOf } from "../broker/shown-name.ts";
import { ProtocolError } from "../profiles/refusals.ts";
import { inWords, limitedBody } from "./http/bad-input.ts";
import { type AdminApp, type AdminEnvironment, refuse, STATUS_OF } from "./http/envelope.ts";
import { loopbackHost, notCrossSite, sameOrigin } from "./http/guard.ts";
import { identifying } from "./http/operator.ts";
import { Routes } from "./http/routes.ts";
import { type AdminArrival, type AdminOptions, needsCredentials } from "./options.ts";
import { addBackup } from "./routes/backup.ts";
import { addChannels } from "./routes/channels.ts";
import { addConnections } from "./routes/connections.ts";
import { ADD_SLASH_HASH, addDashboard } from "./routes/dashboard.ts";
import { addHistory } from "./routes/history.ts";
import { addActions } from "./routes/messages/actions.ts";
import { addMessages } from "./routes/messages/browse.ts";
import { addResend } from "./routes/messages/resend.ts";
import { addSearch } from "./routes/messages/search.ts";
import { addSending } from "./routes/messages/sending.ts";
import { addTail } from "./routes/messages/tail.ts";
import { addTransfer } from "./routes/messages/transfer.ts";
import { addMetrics } from "./routes/metrics.ts";
import { addProbes } from "./routes/probes.ts";
import { addReports } from "./routes/reports.ts";
import { addRouting } from "./routes/routing.ts";
import { addServer } from "./routes/server.ts";
import { TailLine } from "./shapes/index.ts";

const IMPORT_PATH = "/api/channels/:pattern/:name/import";
const STANDBY_PATHS = ["overview", "settings", "stomp/warnings", "stomp/compatibility", "openapi.json"].map(
  (name) => `/api/${name}`,
);
const ROUTES = [
  addMetrics,
  addHistory,
  addServer,
  addConnections,
  addChannels,
  addMessages,
  addSearch,
  addActions,
  addTransfer,
  addTail,
  addSending,
  addResend,
  addRouting,
  addReports,
  addBackup,
];

const HEADERS = {
  "Content-Security-Policy":
    `default-src 'none'; script-src 'self' '${ADD_SLASH_HASH}'; style-src 'self'; img-src 'self'; connect-src 'self'; ` +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "Cross-Origin-Resource-Policy": "same-origin",
  "X-Content-Type-Options": "nosniff",
  "Referrer-Policy": "same-origin",
  "Cache-Control": "no-store",
};

function prepare({ proxies }: AdminOptions): MiddlewareHandler<AdminEnvironment> {
  return (context, next) => {
    const host = context.env.socketAddress;
    context.set("peer", host && proxies.clientOf({ host, port: 0 }, context.req.header("x-forwarded-for")).host);
    for (const [name, value] of Object.entries(HEADERS)) context.header(name, value);
    return next();
  };
}

/**
 * While KubeMQ is away, a read is refused at once, whereas an action waits for KubeMQ as a STOMP frame does. A gateway
 * keeps the history in its own memory, so the history can still be read.
 */
function backEndIsThere({ broker }: AdminOptions): MiddlewareHandler<AdminEnvironment> {
  return (context, next) => {
    const needsIt = !context.req.path.endsWith("/history");
    if (needsIt && !offers(broker.capabilities, "local storage") && !broker.available)
      refuse(503, "KubeMQ is not available");
    return next();
  };
}

/** A standby tells of itself, and has no channels. All else is for the active server. */
function notStandingBy({ group }: AdminOptions): MiddlewareHandler<AdminEnvironment> {
  return (_, next) => {
    if (group?.isActive !== false) return next();
    const active = group.status().members.find(({ role, isSelf }) => role === "active" && !isSelf);
    refuse(503, `This server is a standby. ${active ? `The active one is ${active.name}` : "No other is active"}`);
  };
}

/** The order of the calls is the access policy: a guard covers every route that is added after the guard. */
export function createApp(options: AdminOptions): AdminApp {
  const isGuarded = ({ env }: { env: AdminArrival }): boolean => Boolean(env.authorized) || needsCredentials(options);
  const app: AdminApp = new OpenAPIHono<AdminEnvironment>({
    defaultHook(result) {
      if (!result.success) refuse(400, inWords(result.error));
    },
  });
  app.use(prepare(options), sameOrigin);
  addProbes(app, options);
  app.use(except(isGuarded, loopbackHost));
  addDashboard(app);
  app.use(notCrossSite, identifying(options));
  app.on(["POST", "DELETE"], "*", except(IMPORT_PATH, limitedBody));
  app.on("GET", ["/api/channels/*", "/api/search", "/metrics/channels"], backEndIsThere(options));
  app.use("/api/*", except(STANDBY_PATHS, notStandingBy(options)));
  const routes = new Routes(app, options);
  for (const add of ROUTES) add(routes, options);

  // The registry's `register` throws for a schema that was made before `@hono/zod-openapi` loaded, as a shape can be.
  const lineSchema: object = z.toJSONSchema(TailLine, { io: "input" });
  app.openAPIRegistry.registerComponent("schemas", "TailLine", lineSchema);
  app.openAPIRegistry.registerComponent("securitySchemes", "token", { type: "http", scheme: "bearer" });
  app.openAPIRegistry.registerComponent("securitySchemes", "login", { type: "http", scheme: "basic" });
  routes.raw("GET /api/openapi.json", {
    summary: "This description. Each route's `x-role` is the least role that may use it",
    role: "monitor",
    answer: "OpenAPI 3.1",
    handle({ context }) {
      const info = { title: "Stompgate management API", version: options.version };
      const security: Record<string, []>[] = needsCredentials(options) ? [{ token: [] }, { login: [] }] : [];
      return context.json(app.getOpenAPI31Document({ openapi: "3.1.0", info, security }) as object);
    },
  });
  app.notFound((context) =>
    failure(context, 404, `There is no ${context.req.method} ${context.req.path}; /api/openapi.json lists the routes`),
  );
  app.onError((error, context) => {
    if (error instanceof HTTPException) {
      const message = error.status === 415 ? "Send the body with Content-Type: application/json" : error.message;
      return failure(context, error.status, message);
    }
    if (error instanceof BrokerError) return failure(context, STATUS_OF[error.failure], error.message);
    if (error instanceof ProtocolError)
      return failure(context, error.refusal === "frame too large" ? 413 : 400, error.message);
    if (context.req.raw.signal.aborted) return failure(context, 400, "The request was cut short");
    options.monitor.log.error("A management request failed", { path: context.req.path, error: error.stack });
    return failure(context, 500, "The request failed; the server's log has the cause");
  });
  return app;
}

function failure(context: Context, status: ContentfulStatusCode, message: string): Response {
  const shown = message.replace(/_stompgate\.(host|exchange)\.\S*[^\s.,;]/g, shownNameOf);
  return context.json({ error: true, error_string: shown, data: null }, status);
}
