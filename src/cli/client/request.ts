import process from "node:process";
import type { Command } from "commander";
import { isRequestPattern, type RequestPattern } from "../../broker/message.ts";
import { type Destination, Naming } from "../../profiles/names/destination.ts";
import { positiveInteger } from "../options.ts";
import { interruptible } from "../signals.ts";
import { bodyLine, print } from "../terminal.ts";
import { bodyFrom } from "./input.ts";
import { addStompFlags, type StompFlags } from "./options.ts";
import { StompClient } from "./stomp-client.ts";

const INBOX = "/reply/command-line";

export function requestChannelOf(destination: string): { pattern: RequestPattern; channel: string } {
  const naming = new Naming([], { looseNames: false, defaultPattern: "events" });
  const [{ pattern, channel }] = naming.read(destination, { isSubscribing: false }) as [Destination];
  if (!isRequestPattern(pattern)) throw new Error("the destination must begin with /command/ or /query/");
  return { pattern, channel };
}

export function defineRequest(command: Command): void {
  command
    .description(
      "Sends a command (/command/...) or query (/query/...) and prints the reply's body. Without a body, it sends " +
        "what is piped in. A failure or a timeout exits with 1.",
    )
    .option("--timeout <ms>", "How long to wait, up to the server's limit", positiveInteger)
    .action(request);
  addStompFlags(command);
}

async function request(
  destination: string,
  text: string | undefined,
  flags: StompFlags & { timeout?: number },
): Promise<void> {
  requestChannelOf(destination);
  const timeout = flags.timeout === undefined ? [] : [["timeout", String(flags.timeout)] as const];
  const headers = [["destination", destination], ["reply-to", INBOX], ...timeout, ...(flags.header ?? [])] as const;
  const body = await bodyFrom(text ?? (process.stdin.isTTY ? "" : undefined));

  const reply = await StompClient.use(flags, (client) => {
    client.write("SUBSCRIBE", [
      ["id", "0"],
      ["destination", INBOX],
    ]);
    client.write("SEND", headers, body);
    return client.expect("MESSAGE");
  });
  if (reply.body.length > 0) await interruptible(print(bodyLine(reply.body)));
  const failure = reply.headers.get("stomp-error");
  if (failure !== undefined) throw new Error(`the request failed: ${failure}`);
}
