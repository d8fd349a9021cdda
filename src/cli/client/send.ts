import process from "node:process";
import type { Command } from "commander";
import { linesOf } from "../chunks.ts";
import { bodyFrom } from "./input.ts";
import { addStompFlags, type StompFlags } from "./options.ts";
import { StompClient } from "./stomp-client.ts";

export function defineSend(command: Command): void {
  command
    .description(
      "Sends a message to /queue/..., /topic/... or /topic-store/... and waits for its receipt. Without a body, it " +
        "sends standard input.",
    )
    .option("--lines", "Send each line of standard input as a message")
    .action(send);
  addStompFlags(command);
}

async function send(
  destination: string,
  body: string | undefined,
  flags: StompFlags & { lines?: true },
): Promise<void> {
  if (flags.lines && body !== undefined) throw new Error("--lines reads standard input, so it takes no body");
  const headers = [["receipt", "sent"], ["destination", destination], ...(flags.header ?? [])] as const;
  let sender: StompClient | undefined;
  try {
    await StompClient.use(flags, async (client) => {
      sender = client;
      for await (const bodies of flags.lines ? linesOf(process.stdin) : [[await bodyFrom(body)]]) {
        for (const each of bodies) client.write("SEND", headers, each);
        for (const _ of bodies) await client.expect("RECEIPT");
      }
    });
  } catch (error) {
    if (flags.lines && sender && error instanceof Error)
      error.message = `${error.message.trim()} (${sender.receipts} lines were confirmed)`;
    throw error;
  }
}
