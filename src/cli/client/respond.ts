import { Buffer } from "node:buffer";
import { type Command, Option } from "commander";
import { positiveInteger } from "../options.ts";
import { bodyLine, print, remark } from "../terminal.ts";
import { addStompFlags } from "./options.ts";
import { requestChannelOf } from "./request.ts";
import type { RespondFlags, Responding } from "./respond-grpc.ts";
import { StompClient } from "./stomp-client.ts";

export function defineRespond(command: Command): void {
  const grpcUrl = "grpc://host:port or grpcs://host:port; behind a gateway, KubeMQ's (default: localhost:50000)";
  command
    .description(
      "Answers commands (/command/...) or queries (/query/...), and prints each request's body. Without a reply, it " +
        "answers with the request's own body. It speaks gRPC, unless it is given --stomp or --url. Only over STOMP " +
        "can --header add a header to each answer.",
    )
    .option("--fail <text>", "Report this failure instead of success")
    .option("--count <n>", "Stop after this many requests", positiveInteger)
    .option("--group <name>", "Share the requests with other responders of this group")
    .addOption(new Option("--grpc-url <url>", grpcUrl).conflicts(["stomp", "url"]))
    .option("--stomp", "Speak STOMP, to the default of --url")
    .action(respond);
  addStompFlags(command);
}

async function respond(destination: string, reply: string | undefined, flags: RespondFlags): Promise<void> {
  requestChannelOf(destination);
  const isStomp = flags.stomp || flags.url !== undefined;
  if (!isStomp && flags.header) throw new Error("--header needs --stomp or --url");
  const answer = async (body: Uint8Array): Promise<Uint8Array> => {
    await print(bodyLine(body));
    return reply === undefined ? body : Buffer.from(reply);
  };
  const serve = isStomp ? respondOverStomp : (await import("./respond-grpc.ts")).respondOverGrpc;
  await serve({ destination, flags, answer });
}

async function respondOverStomp({ destination, flags, answer }: Responding): Promise<void> {
  const { count = Number.POSITIVE_INFINITY } = flags;
  const group = flags.group === undefined ? [] : [["group", flags.group] as const];
  const failure = flags.fail === undefined ? [] : [["stomp-error", flags.fail] as const];
  const given = flags.header ?? [];
  await StompClient.useUntilStopped(flags, async (client) => {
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
