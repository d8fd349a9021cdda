import { bodyFrom, inputLines } from "./input.ts";
import { headersOf, readCommandLine, STOMP_HELP, STOMP_OPTIONS } from "./options.ts";
import { StompClient } from "./stomp-client.ts";

const HELP = `Usage: stompgate send <destination> [body] [options]

Sends a message to /queue/..., /topic/... or /topic-store/... and waits for its receipt.
Without a body, it sends standard input.

  --lines                Send each line of standard input as a message
${STOMP_HELP}`;

export async function send(args: string[]): Promise<number> {
  const line = await readCommandLine(args, { ...STOMP_OPTIONS, lines: { type: "boolean" } }, HELP, 2);
  if (!line) return 0;
  const { subject: destination, extra: body, values } = line;
  if (values.lines && body !== undefined) throw new Error("--lines reads standard input, so it takes no body");
  const headers = [["receipt", "sent"], ["destination", destination], ...headersOf(values)] as const;
  const client = await StompClient.connect(values);
  let confirmed = 0;
  try {
    for await (const bodies of values.lines ? inputLines() : [[await bodyFrom(body)]]) {
      for (const each of bodies) client.write("SEND", headers, each);
      for (const _ of bodies) {
        await client.expect("RECEIPT");
        confirmed++;
      }
    }
  } catch (error) {
    throw values.lines ? new Error(`${(error as Error).message.trim()} (${confirmed} lines were confirmed)`) : error;
  }
  await client.disconnect();
  return 0;
}
