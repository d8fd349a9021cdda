import process from "node:process";
import { linesOf } from "../chunks.ts";
import { readCommandLine } from "../options.ts";
import { bodyFrom } from "./input.ts";
import { headersOf, STOMP_HELP, STOMP_OPTIONS } from "./options.ts";
import { StompClient } from "./stomp-client.ts";

const HELP = `Usage: stompgate send <destination> [body] [options]

Sends a message to /queue/..., /topic/... or /topic-store/... and waits for its receipt.
Without a body, it sends standard input.

  --lines                Send each line of standard input as a message
${STOMP_HELP}`;

export async function send(args: string[]): Promise<number> {
  const line = await readCommandLine(args, { ...STOMP_OPTIONS, lines: { type: "boolean" } }, HELP);
  if (!line) return 0;
  const { subject: destination, extra: body, values } = line;
  if (values.lines && body !== undefined) throw new Error("--lines reads standard input, so it takes no body");
  const headers = [["receipt", "sent"], ["destination", destination], ...headersOf(values)] as const;
  let sender: StompClient | undefined;
  try {
    await StompClient.use(values, async (client) => {
      sender = client;
      for await (const bodies of values.lines ? linesOf(process.stdin) : [[await bodyFrom(body)]]) {
        for (const each of bodies) client.write("SEND", headers, each);
        for (const _ of bodies) await client.expect("RECEIPT");
      }
    });
  } catch (error) {
    if (values.lines && sender && error instanceof Error)
      error.message = `${error.message.trim()} (${sender.receipts} lines were confirmed)`;
    throw error;
  }
  return 0;
}
