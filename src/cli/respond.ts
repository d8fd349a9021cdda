import { Buffer } from "node:buffer";
import { ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { kubemq, Subscribe_SubscribeType } from "../../gen/kubemq_pb.ts";
import { countOf, credentialsOf, endpointOf, LOGIN_HELP, LOGIN_OPTIONS, readCommandLine } from "./options.ts";
import { requestChannelOf } from "./request.ts";
import { bodyLine, print, remark, stopSignal } from "./terminal.ts";

const HELP = `Usage: stompgate respond <destination> [reply] [options]

Answers commands (/command/...) or queries (/query/...) over gRPC, and prints each request's body.
Without a reply, it answers with the request's own body.

  --fail <text>          Report this failure instead of success
  --count <n>            Stop after this many requests
  --group <name>         Share the requests with other responders of this group
  --grpc-url <url>       grpc://host:port or grpcs://host:port; behind a gateway, KubeMQ's (default localhost:50000)
${LOGIN_HELP}`;

const OPTIONS = {
  ...LOGIN_OPTIONS,
  fail: { type: "string" },
  count: { type: "string" },
  group: { type: "string" },
  "grpc-url": { type: "string" },
} as const;
const SCHEMES = { grpc: [50000, false], grpcs: [50000, true], http: [50000, false], https: [50000, true] } as const;
const CALL_TIMEOUT_MS = 30_000;
/** KubeMQ never says that a subscription is live; our own service does. */
const ASSUME_LIVE_MS = 750;

export async function respond(args: string[]): Promise<number> {
  const line = await readCommandLine(args, OPTIONS, HELP, 2);
  if (!line) return 0;
  const { subject: destination, extra: reply, values } = line;
  const { pattern, channel } = requestChannelOf(destination);
  let wanted = countOf(values.count);
  const { authority, tls } = endpointOf(values["grpc-url"] ?? "localhost", "--grpc-url", SCHEMES, values);
  const { login, passcode } = credentialsOf(values);
  const headers: Record<string, string> =
    passcode === undefined ? {} : { authorization: login ? `${login}:${passcode}` : passcode };
  const baseUrl = `${tls ? "https" : "http"}://${authority}`;
  const client = createClient(
    kubemq,
    createGrpcTransport({ baseUrl, nodeOptions: { ...tls, maxSessionMemory: 512 }, acceptCompression: [] }),
  );
  const ClientID = `stompgate-respond-${crypto.randomUUID()}`;
  const SubscribeTypeData = pattern === "commands" ? Subscribe_SubscribeType.Commands : Subscribe_SubscribeType.Queries;

  async function answerAll(): Promise<void> {
    await client.ping({}, { headers, timeoutMs: CALL_TIMEOUT_MS });
    let announced = false;
    const announce = (): void => {
      if (!announced) remark(`Answering ${destination}`);
      announced = true;
    };
    setTimeout(announce, ASSUME_LIVE_MS);
    const subscription = { SubscribeTypeData, ClientID, Channel: channel, Group: values.group };
    // A refusal can follow its headers, and then should be all that is printed.
    const onHeader = (): void => void setTimeout(announce, 20);
    for await (const { RequestID, ReplyChannel, Body } of client.subscribeToRequests(subscription, {
      headers,
      onHeader,
    })) {
      await print(bodyLine(Body));
      const outcome = {
        Executed: values.fail === undefined,
        Error: values.fail,
        Body: reply === undefined ? Body : Buffer.from(reply),
      };
      await client.sendResponse(
        { ClientID, RequestID, ReplyChannel, ...outcome },
        { headers, timeoutMs: CALL_TIMEOUT_MS },
      );
      if (--wanted === 0) return;
    }
    throw new Error("the server ended the subscription");
  }

  try {
    await Promise.race([answerAll(), stopSignal()]);
    return 0;
  } catch (error) {
    throw error instanceof ConnectError ? new Error(`${authority}: ${error.rawMessage || "cannot reach it"}`) : error;
  }
}
