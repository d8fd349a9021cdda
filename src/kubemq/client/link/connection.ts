import http2 from "node:http2";
import { type CallOptions, type Client, Code, ConnectError, createClient } from "@connectrpc/connect";
import type { UniversalClientFn } from "@connectrpc/connect/protocol";
import { createNodeHttpClient } from "@connectrpc/connect-node";
import { kubemq } from "../../../../gen/kubemq_pb.ts";
import type { Clock } from "../../../broker/clock.ts";
import { defer } from "../../../broker/confirmation.ts";
import type { KubemqEndpoint } from "./endpoint.ts";
import { kubemqTransport } from "./transport.ts";

const MIB = 1024 * 1024;
/** Proxies commonly allow this many streams on a connection, and make any further stream wait for ever. */
const MAX_OPEN_CALLS = 100;
/** HTTP/2 servers take about 1,000 cancelled streams for an attack, and drop the connection. */
const MAX_CANCELLED_CALLS = 400;
const CATCH_UP_MS = 10_000;

export type KubemqClient = Client<typeof kubemq>;

/** One RPC, which counts toward its connection's `MAX_OPEN_CALLS`. */
export interface ClientCall {
  readonly connection: Http2Connection;
  readonly client: KubemqClient;
  readonly signal: AbortSignal;
  /** Stops counting the RPC as open. Call this once the RPC has ended. */
  finish(): void;
  cancel(reason?: unknown): void;
}

/** One HTTP/2 connection, which never reconnects. It sends no HTTP/2 pings, because KubeMQ would close it for them. */
export class Http2Connection {
  readonly #session: http2.ClientHttp2Session;
  readonly #connected = defer();
  readonly #client: KubemqClient;
  readonly #calls = new Set<AbortController>();
  readonly #onLost: () => void;
  readonly #clock: Clock;
  #nextPing: Promise<unknown> | undefined;
  #cancelled = 0;
  #lost: ConnectError | undefined;

  constructor(endpoint: KubemqEndpoint, clock: Clock, onLost: () => void) {
    this.#clock = clock;
    this.#onLost = onLost;
    const session = http2.connect(endpoint.origin, {
      ca: endpoint.ca,
      maxSessionMemory: 512 + Math.ceil(endpoint.maxMessageBytes / MIB),
      settings: { initialWindowSize: 4 * MIB, enablePush: false },
    });
    this.#session = session;
    session.on("connect", () => {
      if (this.#lost) return;
      session.setLocalWindowSize(16 * MIB);
      this.#connected.resolve();
    });
    session.on("error", (error: Error & { code?: string }) => this.destroy(error.message || String(error.code)));
    session.on("close", () => this.destroy("the connection was closed"));
    this.#client = createClient(kubemq, kubemqTransport(this.#httpClient(endpoint), endpoint));
  }

  /** False once the connection is lost, or the server has asked for no more calls (GOAWAY). */
  get isOpen(): boolean {
    return !this.#lost && !this.#session.closed;
  }

  get hasRoom(): boolean {
    return this.isOpen && this.#calls.size < MAX_OPEN_CALLS && this.#cancelled < MAX_CANCELLED_CALLS;
  }

  get isIdle(): boolean {
    return this.#calls.size === 0;
  }

  open(): ClientCall {
    const controller = new AbortController();
    if (this.#lost) controller.abort(this.#lost);
    else this.#calls.add(controller);
    return {
      connection: this,
      client: this.#client,
      signal: controller.signal,
      finish: () => void this.#calls.delete(controller),
      cancel: (reason) => {
        if (this.#calls.delete(controller)) this.#cancelled++;
        controller.abort(reason);
      },
    };
  }

  /** Runs a call that ends by itself, and cancels it after `timeoutMs`. */
  async run<T>(timeoutMs: number, rpc: (client: KubemqClient, options: CallOptions) => Promise<T>): Promise<T> {
    const call = this.open();
    const cancelTimeout = this.#clock.after(timeoutMs, () =>
      call.cancel(new ConnectError("no answer in time", Code.DeadlineExceeded)),
    );
    try {
      return await rpc(call.client, { signal: call.signal });
    } catch (error) {
      call.cancel();
      throw error;
    } finally {
      cancelTimeout();
      call.finish();
    }
  }

  /** Calls KubeMQ's Ping method, which is not an HTTP/2 ping. */
  ping(timeoutMs: number): Promise<{ Version: string }> {
    return this.run(timeoutMs, (client, options) => client.ping({}, options));
  }

  /** Resolves once the server has read the calls that were begun so far. */
  caughtUp(): Promise<unknown> {
    this.#nextPing ??= new Promise((resolve) => setImmediate(resolve)).then(() => {
      this.#nextPing = undefined;
      return this.ping(CATCH_UP_MS);
    });
    return this.#nextPing;
  }

  /** Fails every open call. */
  destroy(reason: string): void {
    if (this.#lost) return;
    this.#lost = new ConnectError(reason, Code.Unavailable);
    this.#connected.reject(this.#lost);
    for (const call of this.#calls) call.abort(this.#lost);
    this.#calls.clear();
    // Node may be parsing this session's input right now, and destroying it then can crash: see `resetOnlyWithCancel`.
    setImmediate(() => this.#session.destroy());
    this.#onLost();
  }

  #httpClient({ origin, token }: KubemqEndpoint): UniversalClientFn {
    const credentials = token ? { authorization: token } : {};
    return createNodeHttpClient({
      httpVersion: "2",
      sessionProvider: () => ({
        authority: origin,
        request: async (method, path, headers, options) => {
          await this.#connected.promise;
          if (this.#lost) throw this.#lost;
          const head = { ...headers, ...credentials, ":method": method, ":path": path };
          return failIfUnanswered(resetOnlyWithCancel(this.#session.request(head, options)));
        },
        notifyResponseByteRead: () => {},
      }),
    });
  }
}

/**
 * Promises run inside the callbacks of Node's HTTP/2 parser. A reset from there frees the stream that the parser is
 * still using, and can crash Node 20. CANCEL is the one code that Node holds back until the parser is done.
 */
function resetOnlyWithCancel(stream: http2.ClientHttp2Stream): http2.ClientHttp2Stream {
  const close = stream.close.bind(stream);
  stream.close = (_code, callback) => close(http2.constants.NGHTTP2_CANCEL, callback);
  return stream;
}

/** Connect would wait for ever for the headers of a stream that is reset with NO_ERROR. */
function failIfUnanswered(stream: http2.ClientHttp2Stream): http2.ClientHttp2Stream {
  const fail = (): void => {
    if (!stream.rstCode) stream.emit("error", new ConnectError("reset before any answer", Code.Unavailable));
  };
  return stream.once("close", fail).once("response", () => stream.off("close", fail));
}
