import assert from "node:assert/strict";
import { once } from "node:events";
import http2 from "node:http2";
import { PassThrough } from "node:stream";
import type { TestContext } from "node:test";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { type CallOptions, Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import {
  kubemq,
  type QueueMessageSchema,
  QueuesDownstreamRequestType,
  type SubscribeSchema,
} from "../../gen/kubemq_pb.ts";
import type { LaunchOptions } from "../../src/server/launch.ts";
import type { SettingsInput } from "../../src/server/settings.ts";
import { cleanUp, startTestServer } from "../support/server.ts";

export const ClientID = "tester";
export const bytes = (text: string) => new TextEncoder().encode(text);
export const text = (message: { Body: Uint8Array }) => Buffer.from(message.Body).toString();

/** A server with its gRPC port open, and a client on it. */
export async function startGrpc(t: TestContext, settings: SettingsInput = {}, options: Partial<LaunchOptions> = {}) {
  const server = await startTestServer(t, { grpcPort: 0, ...settings }, options);
  const port = server.ports.grpc as number;
  return { server, port, grpc: grpcClient(t, port) };
}

interface ClientOptions {
  authorization?: string;
  vhost?: string;
  tls?: http2.SecureClientSessionOptions;
}

/** The generated client on a connection of its own, with its streams made easy to drive. */
export function grpcClient(t: TestContext, port: number, { authorization, vhost, tls }: ClientOptions = {}) {
  const baseUrl = `${tls ? "https" : "http"}://127.0.0.1:${port}`;
  const sessionManager = new Http2SessionManager(baseUrl, {}, { maxSessionMemory: 512, ...tls });
  const logIn: Interceptor = (next) => (request) => {
    if (authorization) request.header.set("authorization", authorization);
    if (vhost) request.header.set("stompgate-vhost", vhost);
    return next(request);
  };
  const client = createClient(kubemq, createGrpcTransport({ baseUrl, sessionManager, interceptors: [logIn] }));
  cleanUp(t, () => sessionManager.abort());

  /** Resolves when the response headers arrive, which is when the subscription is live. */
  const subscribeWith =
    <Reply>(
      method: (request: MessageInitShape<typeof SubscribeSchema>, options: CallOptions) => AsyncIterable<Reply>,
    ) =>
    async (request: MessageInitShape<typeof SubscribeSchema>) => {
      const stream = replies(t, (options) => method({ ClientID, ...request }, options));
      await stream.opened;
      return stream;
    };
  const duplex = <Request, Reply>(
    method: (requests: AsyncIterable<Request>, options: CallOptions) => AsyncIterable<Reply>,
  ) => {
    const requests = new PassThrough({ objectMode: true });
    const stream = replies(t, (options) => method(requests, options));
    const send = (request: Request) => void requests.write(request);
    const ask = (request: Request) => {
      send(request);
      return stream.next();
    };
    return { ...stream, send, ask, halfClose: () => void requests.end() };
  };
  const downstream = () => {
    const stream = duplex(client.queuesDownstream);
    const RequestTypeData = QueuesDownstreamRequestType.Get;
    const get = (Channel: string, fields: Parameters<typeof stream.ask>[0] = {}) =>
      stream.ask({ ClientID, RequestTypeData, Channel, MaxItems: 100, WaitTimeout: 20_000, ...fields } as never);
    return { ...stream, get };
  };
  return {
    ...client,
    disconnect: () => sessionManager.abort(),
    events: subscribeWith(client.subscribeToEvents),
    requests: subscribeWith(client.subscribeToRequests),
    eventsStream: () => duplex(client.sendEventsStream),
    upstream: () => duplex(client.queuesUpstream),
    single: () => duplex(client.streamQueueMessage),
    downstream,
    async enqueue(Channel: string, bodies: string[], Policy?: MessageInitShape<typeof QueueMessageSchema>["Policy"]) {
      const Messages = bodies.map((body) => ({ ClientID, Channel, Body: bytes(body), Policy }));
      const { Results, HaveErrors } = await client.sendQueueMessagesBatch({ Messages });
      assert.equal(HaveErrors, false, Results[0].Error);
      return Results;
    },
    pull: (Channel: string, MaxNumberOfMessages = 100) =>
      client.receiveQueueMessages({ ClientID, Channel, MaxNumberOfMessages, WaitTimeSeconds: 20 }),
    async queue(QueueName: string) {
      const { Messages = 0n, Subscribers = 0n } = (await client.queuesInfo({ QueueName })).Info?.Queues[0] ?? {};
      return { kept: Number(Messages), consumers: Number(Subscribers) };
    },
    manage: (Metadata: string, Tags: Record<string, string>) =>
      client.sendRequest({
        RequestTypeData: 2,
        ClientID,
        Channel: "kubemq.cluster.internal.requests",
        Timeout: 10_000,
        Metadata,
        Tags,
      }),
  };
}

export type GrpcClient = ReturnType<typeof grpcClient>;

function replies<Reply>(t: TestContext, open: (options: CallOptions) => AsyncIterable<Reply>) {
  const cancelling = new AbortController();
  cleanUp(t, () => cancelling.abort());
  let iterator!: AsyncIterator<Reply>;
  let first: Promise<IteratorResult<Reply>> | undefined;
  const opened = new Promise<unknown>((onHeader, reject) => {
    iterator = open({ signal: cancelling.signal, onHeader })[Symbol.asyncIterator]();
    first = iterator.next();
    first.catch(reject);
  });
  opened.catch(() => {});
  const step = () => {
    const result = first ?? iterator.next();
    first = undefined;
    return result;
  };
  const next = async () => {
    const { done, value } = await step();
    assert.ok(!done, "the stream ended");
    return value as Reply;
  };
  return {
    opened,
    next,
    async take(count: number) {
      const taken: Reply[] = [];
      while (taken.length < count) taken.push(await next());
      return taken;
    },
    /** Expects the end of the stream, with OK, and no reply before it. */
    ended: async () => assert.deepEqual((await step()).value, undefined),
    cancel: () => cancelling.abort(),
  };
}

export async function refused(call: Promise<unknown>, code: Code, message: RegExp | number) {
  const error = ConnectError.from(
    await call.then(
      () => "it succeeded",
      (reason) => reason,
    ),
  );
  assert.match(error.rawMessage, typeof message === "number" ? new RegExp(`^Error ${message}: `) : message);
  assert.equal(Code[error.code], Code[code]);
}

export function framed(message: Uint8Array, declaredLength = message.length, flag = 0) {
  const prefix = Buffer.from([flag, 0, 0, 0, 0]);
  prefix.writeUInt32BE(declaredLength, 1);
  return Buffer.concat([prefix, message]);
}

/** A bare HTTP/2 connection, for what a proper client would never do. */
export async function rawConnection(t: TestContext, port: number) {
  const session = http2.connect(`http://127.0.0.1:${port}`, { maxSessionMemory: 512 });
  session.on("error", () => {});
  cleanUp(t, () => session.destroy());
  await once(session, "remoteSettings");
  const call = (method: string, headers: http2.OutgoingHttpHeaders = {}) => {
    const standard = { ":method": "POST", ":path": `/kubemq.kubemq/${method}`, "content-type": "application/grpc" };
    const stream = session.request({ ...standard, te: "trailers", ...headers });
    stream.on("error", () => {});
    const responded = new Promise<http2.IncomingHttpHeaders>((resolve) => stream.on("response", resolve));
    const status = new Promise<string>((resolve) => {
      const read = (fields: http2.IncomingHttpHeaders) => {
        const code = fields["grpc-status"];
        if (code)
          resolve(`${Code[Number(code)] ?? "OK"} ${decodeURIComponent(String(fields["grpc-message"] ?? ""))}`.trim());
      };
      stream.on("response", read).on("trailers", read);
      stream.on("close", () => resolve("closed with no status"));
    });
    return { stream, responded, status };
  };
  return { session, call };
}
