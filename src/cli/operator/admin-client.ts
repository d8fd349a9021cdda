import { Buffer } from "node:buffer";
import process from "node:process";
import { text } from "node:stream/consumers";
import type { Command } from "commander";
import { limited } from "../chunks.ts";
import { addTlsFlags, endpointOf, type ServerEndpoint, type TlsFlags, Unreachable } from "../endpoint.ts";
import { positiveInteger } from "../options.ts";
import { messageOf } from "../terminal.ts";
import { callHttp, type HttpAnswer } from "./http-call.ts";

export interface AdminFlags extends TlsFlags {
  readonly adminUrl?: string;
  readonly token?: string;
  readonly login?: string;
  readonly timeout?: number;
}

export function addAdminFlags(command: Command): void {
  command
    .option(
      "--admin-url <url>",
      "The management app (default: http://localhost:61680, or the port in STOMPGATE_ADMIN_PORT)",
    )
    .option("--token <secret>", "The admin token or a JWT; STOMPGATE_ADMIN_TOKEN keeps it out of the process list")
    .option(
      "--login <name>",
      "A user who has a role, or STOMPGATE_ADMIN_LOGIN. The password is STOMPGATE_ADMIN_PASSWORD",
    )
    .option("--timeout <ms>", "How long the server may be silent", positiveInteger);
  addTlsFlags(command);
}

export interface ReportFlags extends AdminFlags {
  readonly json?: true;
}

/** For the commands that print an answer. */
export function addReportFlags(command: Command): void {
  addAdminFlags(command.option("--json", "Print JSON, with the API's fields"));
}

/** A URL with a path leads to a proxy in front of the server, so its default port is 80 or 443. */
const SCHEMES = { http: [61680, false, 80], https: [61680, true, 443] } as const;
/** Longer than a gateway waits for KubeMQ, so that the operator sees the gateway's error and not our timeout. */
export const PATIENCE_MS = 15_000;
/** The server is silent while it copies or changes a whole backlog. */
export const LONG_PATIENCE_MS = 30 * 60_000;
const MAX_TIMER_MS = 2 ** 31 - 1;
const NOT_OURS = "the answer is not from Stompgate's management API; check --admin-url";
const HOW_TO_LOG_IN = "give --login and STOMPGATE_ADMIN_PASSWORD, or --token or STOMPGATE_ADMIN_TOKEN";

/** The most rows that the API gives in one answer. */
export const PAGE_ROWS = 1000;
export const JSON_LINES = /ndjson|jsonl/;

export type AdminQuery = Readonly<Record<string, string | number | undefined>>;

export interface AdminCall {
  readonly query?: AdminQuery;
  readonly json?: object | undefined;
  readonly lines?: AsyncIterable<Uint8Array>;
  readonly patienceMs?: number;
}

export interface Download {
  /** The name that the server offers, if that is a plain file name. */
  readonly fileName: string | undefined;
  /** For an export: the `--through` that limits a purge to the exported messages. */
  readonly through: string | undefined;
  /** Throws, and does not end, if the answer is cut short. */
  readonly chunks: AsyncIterable<Uint8Array>;
}

/** The server, or a proxy in front of it, has said no. */
export class AdminRefusal extends Error {
  /** The HTTP status, if the refusal is the server's own. A proxy's refusal has none. */
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message);
    this.status = status;
  }
}

/** The management API. */
export class AdminClient {
  readonly #endpoint: ServerEndpoint;
  readonly #authorization: string | undefined;
  readonly #timeoutMs: number | undefined;

  constructor(flags: AdminFlags) {
    const { STOMPGATE_ADMIN_PORT: port = "" } = process.env;
    const url = flags.adminUrl ?? (/^[1-9]\d*$/.test(port) ? `localhost:${port}` : "localhost");
    this.#endpoint = endpointOf(url, "--admin-url", SCHEMES, flags);
    this.#authorization = authorizationOf(flags);
    this.#timeoutMs = flags.timeout && Math.min(flags.timeout, MAX_TIMER_MS);
  }

  async get<T>(path: string, query: AdminQuery = {}, patienceMs?: number): Promise<T> {
    return dataOf(await this.#call("GET", path, { query, patienceMs }));
  }

  async change<T>(method: "POST" | "DELETE", path: string, call: AdminCall = {}): Promise<T> {
    try {
      return await dataOf(await this.#call(method, path, { patienceMs: LONG_PATIENCE_MS, ...call }));
    } catch (cause) {
      if (cause instanceof AdminRefusal || cause instanceof Unreachable) throw cause;
      const advice = call.query?.id ? "" : "; look before you try again";
      throw new Error(`${messageOf(cause)}, so the outcome is unknown${advice}`, { cause });
    }
  }

  /** For an answer that has no JSON envelope. An answer whose content type is not `type` is taken for a proxy's page. */
  async download(path: string, call: AdminCall & { readonly type?: RegExp }): Promise<Download> {
    const answer = await this.#call("GET", path, call);
    const { statusCode, headers } = answer.head;
    if (statusCode !== 200) await dataOf(answer);
    if (call.type?.test(headers["content-type"] ?? "") === false) throw new Error(NOT_OURS);
    const fileName = /filename="(\w[\w.-]*)"/.exec(headers["content-disposition"] ?? "")?.[1];
    return { fileName, through: headers["stompgate-through"]?.toString(), chunks: answer.chunks };
  }

  #call(method: string, path: string, { query = {}, json, lines, patienceMs }: AdminCall): Promise<HttpAnswer> {
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = given.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`).join("&");
    const headers = {
      ...(this.#authorization && { authorization: this.#authorization }),
      ...(json && { "content-type": "application/json" }),
      ...(lines && { "content-type": "application/x-ndjson" }),
    };
    return callHttp(this.#endpoint, {
      method,
      path: `${this.#endpoint.path}/api${path}${search && `?${search}`}`,
      headers,
      body: lines ?? (json && Buffer.from(JSON.stringify(json))),
      patienceMs: this.#timeoutMs ?? patienceMs ?? PATIENCE_MS,
    });
  }
}

/** A flag wins over the variables, and among those a login wins, since the token's may be set for the server's sake. */
function authorizationOf(flags: AdminFlags): string | undefined {
  const { STOMPGATE_ADMIN_LOGIN, STOMPGATE_ADMIN_PASSWORD: password, STOMPGATE_ADMIN_TOKEN } = process.env;
  if (flags.login && flags.token) throw new Error("give --login or --token, not both");
  const login = flags.token ? undefined : (flags.login ?? STOMPGATE_ADMIN_LOGIN);
  if (login && !password) throw new Error("a login needs its password, in STOMPGATE_ADMIN_PASSWORD");
  if (login) return `Basic ${Buffer.from(`${login}:${password}`).toString("base64")}`;
  const token = (flags.token ?? STOMPGATE_ADMIN_TOKEN)?.trim();
  if (/\p{Cc}/u.test(token ?? "")) throw new Error("the token must be one line of text");
  // The server compares the bytes of its token's UTF-8.
  return token && `Bearer ${Buffer.from(token).toString("latin1")}`;
}

/** The API wraps each result and each refusal in a JSON envelope. Returns the result, or throws the refusal. */
async function dataOf<T>({ head, chunks }: HttpAnswer): Promise<T> {
  const { statusCode = 0, statusMessage, headers } = head;
  const envelope = envelopeIn<T>(await text(limited(chunks)));
  if (statusCode === 200 && envelope) return envelope.data;
  if (statusCode === 200) throw new Error(NOT_OURS);
  if (envelope) {
    const reason =
      statusCode === 401
        ? `${envelope.error_string.replace(/^Send .*/, "It needs a login")}; ${HOW_TO_LOG_IN}`
        : envelope.error_string;
    throw new AdminRefusal(`the server refused (${statusCode}): ${reason}`, statusCode);
  }
  const what =
    `the answer is HTTP ${statusCode} ${statusMessage ?? ""}`.trim() +
    (headers.location ? `, to ${headers.location}` : "");
  // A proxy that gives up may have passed the request on.
  throw statusCode >= 500 ? new Error(what) : new AdminRefusal(`${what}; check --admin-url`);
}

function envelopeIn<T>(body: string): { error_string: string; data: T } | undefined {
  try {
    const envelope = JSON.parse(body);
    return typeof envelope.error_string === "string" ? envelope : undefined;
  } catch {
    return undefined;
  }
}
