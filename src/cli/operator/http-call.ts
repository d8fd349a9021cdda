// One HTTP request, in which every wait for the server has a limit.
//
// `fetch` cannot be given a private CA in the same way on each runtime. The `timeout` of node:http would also count
// our own pauses, as when the reader of `tail` or the writer to `import` is slow.
import http, { type ClientRequest, type IncomingMessage } from "node:http";
import https from "node:https";
import { systemClock } from "../../broker/clock.ts";
import { withTimeout } from "../../broker/primitives/timers.ts";
import { type ServerEndpoint, Unreachable } from "../endpoint.ts";

const CONNECT_TIMEOUT_MS = 15_000;

interface HttpRequest {
  readonly method: string;
  readonly path: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Uint8Array | AsyncIterable<Uint8Array> | undefined;
  /** The limit for each wait on the server. */
  readonly patienceMs: number;
}

export interface HttpAnswer {
  readonly head: Pick<IncomingMessage, "statusCode" | "statusMessage" | "headers">;
  /** Throws, and does not end, if the body is cut short. */
  readonly chunks: AsyncIterable<Uint8Array>;
}

/** Resolves when the answer's head arrives. A refusal can arrive before all of the request's body is sent. */
export async function callHttp(endpoint: ServerEndpoint, request: HttpRequest): Promise<HttpAnswer> {
  const { body, patienceMs } = request;
  const { call, responded } = await connect(endpoint, request).catch((cause: unknown) => {
    throw new Unreachable(endpoint, cause);
  });
  const answered = responded.catch((cause: Error) => {
    throw new Error(`the connection broke before the answer (${cause.message})`, { cause });
  });
  if (isStream(body)) await Promise.race([answered, upload(call, body, patienceMs)]);
  const response = await unlessSilent(patienceMs, answered);
  return { head: response, chunks: chunksOf(response, patienceMs) };
}

async function connect(
  { host, port, tls }: ServerEndpoint,
  { method, path, headers, body, patienceMs }: HttpRequest,
): Promise<{ call: ClientRequest; responded: Promise<IncomingMessage> }> {
  const call = (tls ? https : http).request({ host, port, method, path, headers, agent: false, ...tls });
  const responded = new Promise<IncomingMessage>((resolve, reject) => call.on("response", resolve).on("error", reject));
  const connected = new Promise((resolve) =>
    call.on("socket", (socket) => socket.once(tls ? "secureConnect" : "connect", resolve)),
  );
  if (isStream(body)) call.flushHeaders();
  else call.end(body);
  await unlessSilent(Math.min(patienceMs, CONNECT_TIMEOUT_MS), Promise.race([connected, responded]));
  return { call, responded };
}

function isStream(body: HttpRequest["body"]): body is AsyncIterable<Uint8Array> {
  return body !== undefined && Symbol.asyncIterator in body;
}

async function upload(call: ClientRequest, body: AsyncIterable<Uint8Array>, patienceMs: number): Promise<void> {
  for await (const chunk of body)
    if (!call.write(chunk)) await unlessSilent(patienceMs, new Promise((drained) => call.once("drain", drained)));
  call.end();
}

async function* chunksOf(response: IncomingMessage, patienceMs: number): AsyncGenerator<Uint8Array> {
  const reader: AsyncIterator<Uint8Array> = response[Symbol.asyncIterator]();
  const cutShort = (cause?: unknown): never => {
    throw new Error("the answer was cut short", { cause });
  };
  let size = 0;
  for (;;) {
    const { done, value } = await unlessSilent(patienceMs, reader.next().catch(cutShort));
    if (done) break;
    size += value.length;
    yield value;
  }
  if (!response.complete || size !== Number(response.headers["content-length"] ?? size)) cutShort();
}

function unlessSilent<T>(limitMs: number, wait: Promise<T>): Promise<T> {
  return withTimeout(systemClock, limitMs, wait, () => new Error(`the server was silent for ${limitMs / 1000} s`));
}
