import http, { type ClientRequest, type IncomingMessage } from "node:http";
import https from "node:https";
import { systemClock } from "../../broker/clock.ts";
import { withTimeout } from "../../broker/primitives/timers.ts";
import { cannotReach, type ServerEndpoint } from "../endpoint.ts";

const CONNECT_TIMEOUT_MS = 15_000;

interface HttpRequest {
  readonly method: string;
  readonly path: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Uint8Array | AsyncIterable<Uint8Array> | undefined;
  /** For each wait on the server. Waits for our own input and output do not count. */
  readonly patienceMs: number;
}

/** One HTTP request and its answer. */
export class HttpCall {
  readonly #call: ClientRequest;
  readonly #request: HttpRequest;
  readonly #response: Promise<IncomingMessage>;
  #answer: Promise<IncomingMessage> | undefined;

  private constructor({ host, port, tls }: ServerEndpoint, request: HttpRequest) {
    const { method, path, headers, body } = request;
    this.#request = request;
    this.#call = (tls ? https : http).request({ host, port, method, path, headers, agent: false, ...tls });
    this.#response = new Promise((resolve, reject) => this.#call.on("response", resolve).on("error", reject));
    if (body === undefined || body instanceof Uint8Array) this.#call.end(body);
    else this.#call.flushHeaders();
  }

  /** If this rejects, the server has not had the request. */
  static async start(endpoint: ServerEndpoint, request: HttpRequest): Promise<HttpCall> {
    const exchange = new HttpCall(endpoint, request);
    const connected = new Promise((resolve) =>
      exchange.#call.on("socket", (socket) => socket.once(endpoint.tls ? "secureConnect" : "connect", resolve)),
    );
    try {
      await unlessSilent(
        Math.min(request.patienceMs, CONNECT_TIMEOUT_MS),
        Promise.race([connected, exchange.#response]),
      );
    } catch (error) {
      throw cannotReach(endpoint, error);
    }
    return exchange;
  }

  /** The head of the answer, which may come before all of the body is sent. */
  answer(): Promise<IncomingMessage> {
    this.#answer ??= this.#converse();
    return this.#answer;
  }

  async *chunks(): AsyncGenerator<Uint8Array> {
    const response = await this.answer();
    const reader: AsyncIterator<Uint8Array> = response[Symbol.asyncIterator]();
    const cutShort = (cause?: unknown): never => {
      throw new Error("the answer was cut short", { cause });
    };
    let size = 0;
    for (;;) {
      const { done, value } = await unlessSilent(this.#request.patienceMs, reader.next().catch(cutShort));
      if (done) break;
      size += value.length;
      yield value;
    }
    if (!response.complete || size !== Number(response.headers["content-length"] ?? size)) cutShort();
  }

  #converse(): Promise<IncomingMessage> {
    const response = this.#response.catch((cause: Error) => {
      throw new Error(`the connection broke before the answer (${cause.message})`, { cause });
    });
    return Promise.race([response, this.#upload().then(() => unlessSilent(this.#request.patienceMs, response))]);
  }

  async #upload(): Promise<void> {
    const { body, patienceMs } = this.#request;
    if (body === undefined || body instanceof Uint8Array) return;
    for await (const chunk of body)
      if (!this.#call.write(chunk))
        await unlessSilent(patienceMs, new Promise((drained) => this.#call.once("drain", drained)));
    this.#call.end();
  }
}

function unlessSilent<T>(limitMs: number, wait: Promise<T>): Promise<T> {
  return withTimeout(systemClock, limitMs, wait, () => new Error(`the server was silent for ${limitMs / 1000} s`));
}
