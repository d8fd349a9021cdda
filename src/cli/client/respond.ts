import { Buffer } from "node:buffer";
import { countOf, readCommandLine } from "../options.ts";
import { bodyLine, print, remark } from "../terminal.ts";
import { headersOf, LOGIN_HELP, STOMP_OPTIONS } from "./options.ts";
import { requestChannelOf } from "./request.ts";
import type { Responding } from "./respond-grpc.ts";
import { StompClient } from "./stomp-client.ts";

const HELP = `Usage: stompgate respond <destination> [reply] [options]

Answers commands (/command/...) or queries (/query/...), and prints each request's body.
Without a reply, it answers with the request's own body. It speaks gRPC, unless it is given --stomp or --url.

  --fail <text>          Report this failure instead of success
  --count <n>            Stop after this many requests
  --group <name>         Share the requests with other responders of this group
  --grpc-url <url>       grpc://host:port or grpcs://host:port; behind a gateway, KubeMQ's (default localhost:50000)
  --stomp                Speak STOMP, to KUBEMQ_STOMP_URL or else tcp://localhost:61613
  --url <url>            Speak STOMP, to tcp://host:port or tls://host:port
  -H, --header <n:v>     Over STOMP, a header for each answer; may be repeated
${LOGIN_HELP}`;

const OPTIONS = {
  ...STOMP_OPTIONS,
  fail: { type: "string" },
  count: { type: "string" },
  group: { type: "string" },
  "grpc-url": { type: "string" },
  stomp: { type: "boolean" },
} as const;

export async function respond(args: string[]): Promise<number> {
  const line = await readCommandLine(args, OPTIONS, HELP);
  if (!line) return 0;
  const { subject: destination, extra: reply, values } = line;
  requestChannelOf(destination);
  const isStomp = values.stomp || values.url !== undefined;
  if (isStomp && values["grpc-url"] !== undefined) throw new Error("--grpc-url cannot go with --stomp or --url");
  if (!isStomp && values.header) throw new Error("--header needs --stomp or --url");
  const answer = async (body: Uint8Array): Promise<Uint8Array> => {
    await print(bodyLine(body));
    return reply === undefined ? body : Buffer.from(reply);
  };
  const responding = { destination, values, count: countOf(values.count), answer };
  const serve = isStomp ? respondOverStomp : (await import("./respond-grpc.ts")).respondOverGrpc;
  await serve(responding);
  return 0;
}

async function respondOverStomp({ destination, values, count, answer }: Responding): Promise<void> {
  const group = values.group === undefined ? [] : [["group", values.group] as const];
  const failure = values.fail === undefined ? [] : [["stomp-error", values.fail] as const];
  const given = headersOf(values);
  await StompClient.useUntilStopped(values, async (client) => {
    client.write("SUBSCRIBE", [
      ["id", "0"],
      ["destination", destination],
      ["stompgate-responder", "true"],
      ["receipt", "subscribed"],
      ...group,
    ]);
    await client.expect("RECEIPT");
    remark(`Answering ${destination}`);
    for (let answered = 0; answered < count; answered++) {
      const { headers, body } = await client.expect("MESSAGE");
      const replyTo = ["destination", headers.get("reply-to") ?? ""] as const;
      await client.step(async () => client.write("SEND", [replyTo, ...failure, ...given], await answer(body)));
    }
  });
}
