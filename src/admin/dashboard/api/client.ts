import type * as shapes from "../../shapes/index.ts";

/** The type of an API answer, by its name in shapes/. */
export type Data<Name extends keyof typeof shapes> = shapes.Shape<(typeof shapes)[Name]>;
export type Query = Record<string, string | number | undefined>;

const CREDENTIALS_KEY = "stompgate-credentials";
export const READ_PATIENCE_MS = 15_000;

/** A refusal may begin with the API's name for a field. These are the pages' words for the same. */
const FIELD_LABELS = new Map(
  Object.entries({
    timeout_ms: "Timeout in ms",
    routing_key: "Routing key",
    exchange: "Exchange",
    vhost: "Virtual host",
    destination: "Destination",
    headers: "Headers",
    body: "Body",
    to: "To the queue",
    name: "The name",
    search: "The search",
  }),
);

/** The server's own refusal, in its own words. */
export class ApiRefusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    const [, field = "", part, rest] = /^(\w+)(?:\.(.*?))?: (.*)$/s.exec(message) ?? [];
    const label = FIELD_LABELS.get(field);
    super(label ? `${label}${part ? `, ${part}` : ""}: ${rest}` : message);
    this.status = status;
  }
}

/** Nothing came, or it came from a proxy. The server may or may not have seen the request. */
export class NoAnswer extends Error {
  constructor(message = "The server does not answer") {
    super(message);
  }
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function isRefusal(error: unknown, status: number): boolean {
  return error instanceof ApiRefusal && error.status === status;
}

/** The value of the Authorization header, kept for this tab only. */
export const credentials = {
  get: (): string | null => sessionStorage.getItem(CREDENTIALS_KEY),
  /** With no name, the secret is a token. */
  set(name: string, secret: string): void {
    // A header holds bytes, not text.
    const bytes = String.fromCharCode(...new TextEncoder().encode(name ? `${name}:${secret}` : secret.trim()));
    sessionStorage.setItem(CREDENTIALS_KEY, name ? `Basic ${btoa(bytes)}` : `Bearer ${bytes}`);
  },
  forget: (): void => sessionStorage.removeItem(CREDENTIALS_KEY),
};

export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

export function unanswered(): never {
  throw new NoAnswer();
}

/** Relative, so that the dashboard works under any path that a proxy gives it. */
export async function call(path: string, init: RequestInit): Promise<Response> {
  const headers = new Headers(init.headers);
  const authorization = credentials.get();
  if (authorization) headers.set("Authorization", authorization);
  // This keeps the server from asking the browser for its own sign-in dialog.
  headers.set("X-Requested-With", "dashboard");
  const response = await fetch(`api/${path}`, { ...init, headers }).catch(unanswered);
  if (response.ok) return response;
  const failure = await response.json().catch(() => undefined);
  if (typeof failure?.error_string === "string") throw new ApiRefusal(response.status, failure.error_string);
  throw new NoAnswer(`The server does not answer, and a proxy says ${response.status}`);
}

export async function dataOf<T>(response: Response): Promise<T> {
  const envelope = await response.json().catch(unanswered);
  return envelope?.error === false ? envelope.data : unanswered();
}

export async function get<T>(path: string, signal?: AbortSignal, patienceMs = READ_PATIENCE_MS): Promise<T> {
  const patience = AbortSignal.timeout(patienceMs);
  return dataOf(await call(path, { signal: signal ? AbortSignal.any([signal, patience]) : patience }));
}
