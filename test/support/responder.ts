import type { TestContext } from "node:test";
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { kubemq, type Request, Request_RequestType, Subscribe_SubscribeType } from "../../gen/kubemq_pb.ts";
import { cleanUp } from "./server.ts";

const PROBE = "responder-probe:";
const PATIENCE_MS = 20_000;

export interface Question {
  body: Buffer;
  tags: Record<string, string>;
  metadata: string;
}

export interface Answer {
  executed: boolean;
  error?: string;
  body?: string | Uint8Array;
  tags?: Record<string, string>;
  metadata?: string;
}

/** Answers requests over gRPC until the test ends, or stays silent where `answer` gives nothing. Resolves once live. */
export async function startResponder(
  t: TestContext,
  grpcAddress: string,
  pattern: "commands" | "queries",
  channel: string,
  answer: (question: Question) => Answer | undefined | Promise<Answer | undefined>,
) {
  const baseUrl = `http://${grpcAddress}`;
  const sessionManager = new Http2SessionManager(baseUrl, {}, { maxSessionMemory: 512 });
  const client = createClient(kubemq, createGrpcTransport({ baseUrl, sessionManager, acceptCompression: [] }));
  const stopping = new AbortController();
  const stop = () => {
    stopping.abort();
    sessionManager.abort();
  };
  cleanUp(t, stop);

  const ClientID = `responder-${crypto.randomUUID()}`;
  const ownProbe = PROBE + ClientID;
  const reply = async ({ RequestID, ReplyChannel, Body, Tags, Metadata }: Request) => {
    if (Metadata.startsWith(PROBE) && Metadata !== ownProbe) return;
    const given =
      Metadata === ownProbe
        ? { executed: true }
        : await answer({ body: Buffer.from(Body), tags: Tags, metadata: Metadata });
    if (!given || stopping.signal.aborted) return;
    const { executed, error, body = "", tags, metadata }: Answer = given;
    const response = { Executed: executed, Error: error, Body: Buffer.from(body), Tags: tags, Metadata: metadata };
    // The server may stop first; a test that needs this answer fails by not getting it.
    await client.sendResponse({ ClientID, RequestID, ReplyChannel, ...response }).catch(() => {});
  };

  const isCommand = pattern === "commands";
  let failure: unknown;
  (async () => {
    const SubscribeTypeData = isCommand ? Subscribe_SubscribeType.Commands : Subscribe_SubscribeType.Queries;
    const subscription = { SubscribeTypeData, ClientID, Channel: channel };
    for await (const request of client.subscribeToRequests(subscription, { signal: stopping.signal })) reply(request);
  })().catch((error) => {
    failure = error;
  });

  // KubeMQ never says that a subscription is live, so only an answered request proves it.
  const RequestTypeData = isCommand ? Request_RequestType.Command : Request_RequestType.Query;
  const probe = { RequestTypeData, ClientID, Channel: channel, Metadata: ownProbe };
  const deadline = Date.now() + PATIENCE_MS;
  for (let Timeout = 50; ; Timeout *= 2) {
    try {
      await client.sendRequest({ ...probe, Timeout });
      return { stop };
    } catch (error) {
      if (failure || Date.now() > deadline || !/Error 301/.test(String(error))) throw failure ?? error;
    }
  }
}
