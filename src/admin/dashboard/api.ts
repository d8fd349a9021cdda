import type * as shapes from "../shapes/index.ts";

/** The type of an API answer, by its name in shapes.ts. */
export type Data<Name extends keyof typeof shapes> = shapes.Shape<(typeof shapes)[Name]>;
export type Query = Record<string, string | number | undefined>;

const TOKEN_KEY = "stompgate-token";
const READ_PATIENCE_MS = 15_000;

export class ApiError extends Error {
  /** 0 if there was no answer. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Kept for this tab only. */
export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN_KEY),
  set: (value: string): void => sessionStorage.setItem(TOKEN_KEY, value),
  forget: (): void => sessionStorage.removeItem(TOKEN_KEY),
};

/** Relative, so that the dashboard works under any path that a proxy gives it. */
async function call(path: string, init: RequestInit): Promise<Response> {
  const headers = new Headers(init.headers);
  const secret = token.get();
  // A header holds bytes, not text.
  if (secret) headers.set("Authorization", `Bearer ${String.fromCharCode(...new TextEncoder().encode(secret))}`);
  const response = await fetch(`api/${path}`, { ...init, headers }).catch(() => {
    throw new ApiError(0, "The server does not answer");
  });
  if (response.ok) return response;
  const failure = await response.json().catch(() => undefined);
  throw new ApiError(response.status, failure?.error_string ?? `The server answered ${response.status}`);
}

export async function get<T>(path: string, query: Query = {}): Promise<T> {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  const response = await call(`${path}?${new URLSearchParams(given)}`, {
    signal: AbortSignal.timeout(READ_PATIENCE_MS),
  });
  return (await response.json()).data;
}

export async function act<T>(method: "POST" | "DELETE", path: string, body?: object): Promise<T> {
  const content = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return (await (await call(path, { method, ...content })).json()).data;
}

/** A plain link could not carry the token. */
export async function download(path: string, name: string): Promise<void> {
  const href = URL.createObjectURL(await (await call(path, {})).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** For a thing that may be gone, which is news and not a failure. */
export function nothingIfMissing(error: unknown): undefined {
  if (error instanceof ApiError && error.status === 404) return undefined;
  throw error;
}

export function channelPath({ pattern, name }: { pattern: string; name: string }): string {
  return `channels/${pattern}/${encodeURIComponent(name)}`;
}
