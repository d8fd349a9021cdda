import { Buffer, isUtf8 } from "node:buffer";
import type { Frame } from "../../codec/frame.ts";
import { countOf, readCommandLine } from "../options.ts";
import { bodyLine, jsonLine, print, remark } from "../terminal.ts";
import { headersOf, STOMP_HELP, STOMP_OPTIONS } from "./options.ts";
import { StompClient } from "./stomp-client.ts";

const HELP = `Usage: stompgate subscribe <destination> [options]

Prints each message's body on a line. A queue message is acknowledged only after it is written out.
To replay the store, add -H start-from:first.

  --count <n>            Stop after this many messages
  --json                 Print a JSON object for each: headers, and body or bodyBase64
${STOMP_HELP}`;

const OPTIONS = { ...STOMP_OPTIONS, count: { type: "string" }, json: { type: "boolean" } } as const;

export async function subscribe(args: string[]): Promise<number> {
  const line = await readCommandLine(args, OPTIONS, HELP);
  if (!line) return 0;
  const { subject: destination, values } = line;
  const count = countOf(values.count);
  // With a count, any message taken ahead would go back to the queue marked as redelivered.
  const prefetch = values.count === undefined ? [] : [["prefetch-count", "1"] as const];
  const headers = [
    ["id", "0"],
    ["destination", destination],
    ["ack", "client-individual"],
    ["receipt", "subscribed"],
    ...headersOf(values),
    ...prefetch,
  ] as const;
  await StompClient.useUntilStopped(values, async (client) => {
    client.write("SUBSCRIBE", headers);
    await client.expect("RECEIPT");
    remark(`Subscribed to ${destination}`);
    for (let received = 0; received < count; received++) {
      const frame = await client.expect("MESSAGE");
      await client.step(async () => {
        await print(values.json ? jsonLine(describe(frame)) : bodyLine(frame.body));
        client.write("ACK", [["id", frame.headers.get("ack") ?? ""]]);
      });
    }
  });
  return 0;
}

function describe({ headers, body }: Frame): object {
  const bytes = Buffer.from(body.buffer, body.byteOffset, body.length);
  const content = isUtf8(bytes) ? { body: bytes.toString() } : { bodyBase64: bytes.toString("base64") };
  return { headers: Object.fromEntries(headers), ...content };
}
