import { ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { kubemq, Subscribe_SubscribeType } from "../../../gen/kubemq_pb.ts";
import { endpointOf } from "../endpoint.ts";
import { stopSignal } from "../signals.ts";
import { remark } from "../terminal.ts";
import { credentialsOf, type StompFlags } from "./options.ts";
import { requestChannelOf } from "./request.ts";

export interface RespondFlags extends StompFlags {
  readonly fail?: string;
  readonly count?: number;
  readonly group?: string;
  readonly grpcUrl?: string;
  readonly stomp?: true;
}

export interface Responding {
  readonly destination: string;
  readonly flags: RespondFlags;
  /** Gives the answer's body. */
  answer(body: Uint8Array): Promise<Uint8Array>;
}

const SCHEMES = { grpc: [50000, false], grpcs: [50000, true], http: [50000, false], https: [50000, true] } as const;
const CALL_TIMEOUT_MS = 30_000;
/** KubeMQ never says that a subscription is live; our own service does. */
const ASSUME_LIVE_MS = 750;

export async function respondOverGrpc({ destination, flags, answer }: Responding): Promise<void> {
  const { pattern, channel } = requestChannelOf(destination);
  let wanted = flags.count ?? Number.POSITIVE_INFINITY;
  const { authority, tls } = endpointOf(flags.grpcUrl ?? "localhost", "--grpc-url", SCHEMES, flags);
  const { login, passcode } = credentialsOf(flags);
  const headers: Record<string, string> =
    passcode === undefined ? {} : { authorization: login ? `${login}:${passcode}` : passcode };
  if (flags.vhost) headers["stompgate-vhost"] = flags.vhost;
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
    const subscription = { SubscribeTypeData, ClientID, Channel: channel, Group: flags.group };
    // A refusal can arrive just after the response's headers. Wait a moment, so that only the refusal is printed.
    const onHeader = (): void => void setTimeout(announce, 20);
    for await (const { RequestID, ReplyChannel, Body } of client.subscribeToRequests(subscription, {
      headers,
      onHeader,
    })) {
      const outcome = {
        Executed: flags.fail === undefined,
        Error: flags.fail,
        Body: await answer(Body),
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
  } catch (error) {
    throw error instanceof ConnectError ? new Error(`${authority}: ${error.rawMessage || "cannot reach it"}`) : error;
  }
}
