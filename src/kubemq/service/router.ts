import type { IncomingHttpHeaders, ServerHttp2Stream } from "node:http2";
import { hostname } from "node:os";
import { Code, ConnectError } from "@connectrpc/connect";
import { kubemq, PingResultSchema } from "../../../gen/kubemq_pb.ts";
import { formatAddress } from "../../access/network/addresses.ts";
import { atDate } from "../../broker/primitives/timers.ts";
import { encode, invalid } from "../framing.ts";
import { ServerCall } from "./calls/call.ts";
import { Caller } from "./calls/caller.ts";
import { Logins } from "./calls/logins.ts";
import { bidirectional, type Method, oneRequest, unary } from "./calls/methods.ts";
import { kubemqError } from "./errors.ts";
import type { ServiceOptions } from "./options.ts";
import type { GrpcPeer } from "./peer.ts";
import { DownstreamHandler } from "./queues/downstream.ts";
import { ackAllQueueMessages, receiveQueueMessages } from "./queues/receive.ts";
import { queuesUpstream, sendQueueMessage, sendQueueMessagesBatch } from "./queues/send.ts";
import { SingleMessageStream } from "./queues/single.ts";
import type { DownstreamTransactions } from "./queues/transaction.ts";
import { queuesInfo } from "./rpcs/channels.ts";
import { sendEvent, sendEventsStream, subscribeToEvents } from "./rpcs/events.ts";
import { QueryCache } from "./rpcs/query-cache.ts";
import { sendRequest, sendResponse, subscribeToRequests } from "./rpcs/requests.ts";

/**
 * SDKs parse the version in Ping's answer, so it begins with the KubeMQ release whose API this is. Some SDKs log that
 * this release is untested, but no number satisfies them all.
 */
const KUBEMQ_VERSION = "2.4.0";
/** Ping needs no login, so its request is kept small. Otherwise a stranger could fill the server's buffers. */
const MAX_PING_BYTES = 1024;
const TIMEOUT_UNITS_MS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };
const CONTENT_TYPE = /^application\/grpc(\+proto)?(;|$)/;
/** Picks a call's virtual host, as `host` does in a CONNECT. */
const HOST_METADATA = "stompgate-vhost";
const PING_PATH = pathOf(kubemq.method.ping);

/** Gives each HTTP/2 stream to its RPC, once it is known who is calling. */
export class CallRouter {
  readonly #options: ServiceOptions;
  readonly #startedAt: number;
  readonly #logins: Logins;
  readonly #methods: ReadonlyMap<string, Method>;

  /** `startedAt` is in elapsed time. */
  constructor(options: ServiceOptions, startedAt: number) {
    this.#options = options;
    this.#startedAt = startedAt;
    this.#logins = new Logins(options);
    this.#methods = methodsByPath(options);
  }

  serve(peer: GrpcPeer, stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void {
    if (stream.closed || stream.destroyed || peer.closeReason === "lost") return;
    const isPing = headers[":path"] === PING_PATH;
    const call = new ServerCall(peer, stream, this.#options, isPing ? MAX_PING_BYTES : this.#options.maxMessageBytes);
    if (headers[":method"] !== "POST" || !CONTENT_TYPE.test(headers["content-type"] ?? "")) {
      stream.respond({ ":status": 415 }, { endStream: true });
      call.end();
    } else if (peer.closeReason) call.dismiss(peer.closeReason);
    else if (isPing) this.#ping(call);
    else this.#start(call, headers).catch((error) => call.fail(error));
  }

  async #start(call: ServerCall, headers: IncomingHttpHeaders): Promise<void> {
    const { clock, proxies, enter } = this.#options;
    const method = this.#methods.get(headers[":path"] ?? "");
    if (!method) throw new ConnectError("the service kubemq.kubemq has no such method", Code.Unimplemented);
    const timeout = headers["grpc-timeout"];
    if (timeout !== undefined) this.#enforceDeadline(call, String(timeout));
    const client = proxies.clientOf(call.peer.address, headers["x-forwarded-for"]);
    const { peer } = call;
    const login = await this.#logins.identify(peer, client, headers.authorization ?? "");
    const { tenant: principal, broker } = enter(login, String(headers[HOST_METADATA] ?? ""));
    // A connection that is closing has given its places back, and must not take another.
    const full = !peer.closeReason && peer.quotas.takeFor(principal);
    if (full) throw new ConnectError(`connection limit reached: ${full}`, Code.ResourceExhausted);
    peer.principal = call.principal = principal;
    call.endIfWithdrawn();
    if (principal.endsAt !== undefined) {
      const expire = (): void => call.fail(kubemqError(421, "token expired"));
      if (clock.now() >= principal.endsAt) expire();
      else call.onStop(atDate(clock, principal.endsAt, expire));
    }
    if (call.stopped) return;
    const caller = new Caller(principal, call.peer, formatAddress(client), this.#options);
    call.start(method({ ...this.#options, broker, call, caller, userAgent: headers["user-agent"] ?? "" }));
  }

  #enforceDeadline(call: ServerCall, timeout: string): void {
    const { clock } = this.#options;
    const [, count, unit = ""] = /^(\d{1,8})([HMSmun])$/.exec(timeout) ?? [];
    if (!count) throw invalid("the grpc-timeout header is malformed");
    const timeoutMs = Number(count) * (TIMEOUT_UNITS_MS[unit] as number);
    // A timer cannot wait 2^31 ms or more. Such a deadline is left to the client, which enforces it too.
    if (timeoutMs >= 2 ** 31) return;
    call.onStop(clock.after(timeoutMs, () => call.fail(new ConnectError("deadline exceeded", Code.DeadlineExceeded))));
  }

  #ping(call: ServerCall): void {
    const { clock, version } = this.#options;
    const upMs = clock.elapsed() - this.#startedAt;
    const result = encode(PingResultSchema, {
      Host: hostname(),
      Version: `${KUBEMQ_VERSION}-stompgate-${version}`,
      ServerStartTime: BigInt(Math.floor((clock.now() - upMs) / 1000)),
      ServerUpTimeSeconds: BigInt(Math.floor(upMs / 1000)),
    });
    call.start({
      receive: () => undefined,
      finish() {
        call.writer.add(result);
        call.end();
      },
    });
  }
}

function methodsByPath({ clock }: ServiceOptions): Map<string, Method> {
  const rpc = kubemq.method;
  const cache = new QueryCache(clock);
  const transactions: DownstreamTransactions = new Map();
  const methods: Record<Exclude<keyof typeof rpc, "ping">, Method> = {
    sendEvent: unary(rpc.sendEvent, sendEvent),
    sendEventsStream: bidirectional(rpc.sendEventsStream, sendEventsStream),
    subscribeToEvents: oneRequest(rpc.subscribeToEvents, subscribeToEvents),
    subscribeToRequests: oneRequest(rpc.subscribeToRequests, subscribeToRequests),
    sendRequest: unary(rpc.sendRequest, (request, context) => sendRequest(request, context, cache)),
    sendResponse: unary(rpc.sendResponse, sendResponse),
    sendQueueMessage: unary(rpc.sendQueueMessage, sendQueueMessage),
    sendQueueMessagesBatch: unary(rpc.sendQueueMessagesBatch, sendQueueMessagesBatch),
    queuesUpstream: bidirectional(rpc.queuesUpstream, queuesUpstream),
    queuesDownstream: bidirectional(rpc.queuesDownstream, (context) => new DownstreamHandler(context, transactions)),
    receiveQueueMessages: oneRequest(rpc.receiveQueueMessages, receiveQueueMessages),
    streamQueueMessage: bidirectional(rpc.streamQueueMessage, (context) => new SingleMessageStream(context)),
    ackAllQueueMessages: unary(rpc.ackAllQueueMessages, ackAllQueueMessages),
    queuesInfo: unary(rpc.queuesInfo, queuesInfo),
  };
  return new Map(Object.entries(methods).map(([name, method]) => [pathOf(rpc[name as keyof typeof rpc]), method]));
}

function pathOf(method: { readonly name: string }): string {
  return `/${kubemq.typeName}/${method.name}`;
}
