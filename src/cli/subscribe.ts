import { Buffer, isUtf8 } from "node:buffer";
import type { Frame } from "../codec/frame.ts";
import { countOf, headersOf, readCommandLine, STOMP_HELP, STOMP_OPTIONS } from "./options.ts";
import { isGoodbye, StompClient } from "./stomp-client.ts";
import { bodyLine, print, remark, stopSignal } from "./terminal.ts";

const HELP = `Usage: stompgate subscribe <destination> [options]

Prints each message's body on a line. A queue message is acknowledged only after it is written out.
To replay the store, add -H start-from:first.

  --count <n>            Stop after this many messages
  --json                 Print a JSON object for each: headers, and body or bodyBase64
${STOMP_HELP}`;

const OPTIONS = { ...STOMP_OPTIONS, count: { type: "string" }, json: { type: "boolean" } } as const;
/** After Ctrl-C, how long to wait for the server or for a full pipe. */
const STOP_PATIENCE_MS = 5000;

export async function subscribe(args: string[]): Promise<number> {
  const line = await readCommandLine(args, OPTIONS, HELP, 1);
  if (!line) return 0;
  const { subject: destination, values } = line;
  let wanted = countOf(values.count);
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
  const client = await StompClient.connect(values);
  client.write("SUBSCRIBE", headers);
  await client.expect("RECEIPT");

  let writing = false;
  const gaveUp = stopSignal().then(async () => {
    if (wanted > 0 && !writing) client.requestDisconnect();
    wanted = Math.min(wanted, writing ? 1 : 0);
    await new Promise((resolve) => setTimeout(resolve, STOP_PATIENCE_MS));
    return 1;
  });
  remark(`Subscribed to ${destination}`);

  async function receive(): Promise<number> {
    for (let frame = await client.next(); !isGoodbye(frame); frame = await client.next()) {
      if (frame.command !== "MESSAGE" || wanted === 0) continue;
      writing = true;
      await print(values.json ? jsonLine(frame) : bodyLine(frame.body));
      writing = false;
      client.write("ACK", [["id", frame.headers.get("ack") ?? ""]]);
      if (--wanted === 0) client.requestDisconnect();
    }
    return 0;
  }
  return Promise.race([receive(), gaveUp]);
}

function jsonLine({ headers, body }: Frame): string {
  const bytes = Buffer.from(body.buffer, body.byteOffset, body.length);
  const content = isUtf8(bytes) ? { body: bytes.toString() } : { bodyBase64: bytes.toString("base64") };
  return `${JSON.stringify({ headers: Object.fromEntries(headers), ...content })}\n`;
}
