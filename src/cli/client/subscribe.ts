import { Buffer, isUtf8 } from "node:buffer";
import type { Command } from "commander";
import type { Frame } from "../../codec/frame.ts";
import { positiveInteger } from "../options.ts";
import { bodyLine, jsonLine, print, remark } from "../terminal.ts";
import { addStompFlags, type StompFlags } from "./options.ts";
import { StompClient } from "./stomp-client.ts";

export function defineSubscribe(command: Command): void {
  command
    .description(
      "Prints each message's body on a line. A queue message is acknowledged only after it is written out. To " +
        "replay the store, add -H start-from:first.",
    )
    .option("--count <n>", "Stop after this many messages", positiveInteger)
    .option("--json", "Print a JSON object for each: headers, and body or bodyBase64")
    .action(subscribe);
  addStompFlags(command);
}

async function subscribe(destination: string, flags: StompFlags & { count?: number; json?: true }): Promise<void> {
  const { count = Number.POSITIVE_INFINITY } = flags;
  // With a count, any message taken ahead would go back to the queue marked as redelivered.
  const prefetch =
    flags.count === undefined ? [] : ["prefetch-count", "stompgate-prefetch"].map((name) => [name, "1"] as const);
  const headers = [
    ["id", "0"],
    ["destination", destination],
    ["ack", "client-individual"],
    ["receipt", "subscribed"],
    ...(flags.header ?? []),
    ...prefetch,
  ] as const;
  await StompClient.useUntilStopped(flags, async (client) => {
    client.write("SUBSCRIBE", headers);
    await client.expect("RECEIPT");
    remark(`Subscribed to ${destination}`);
    for (let received = 0; received < count; received++) {
      const frame = await client.expect("MESSAGE");
      // Otherwise the last ACK would make room for one more message, which could come before the DISCONNECT is read.
      if (received === count - 1 && client.server.startsWith("stompgate/"))
        client.write("UNSUBSCRIBE", Object.entries({ id: "0", "stompgate-drain": "true" }));
      await client.step(async () => {
        await print(flags.json ? jsonLine(describe(frame)) : bodyLine(frame.body));
        client.write("ACK", [["id", frame.headers.get("ack") ?? ""]]);
      });
    }
  });
}

function describe({ headers, body }: Frame): object {
  const bytes = Buffer.from(body.buffer, body.byteOffset, body.length);
  const content = isUtf8(bytes) ? { body: bytes.toString() } : { bodyBase64: bytes.toString("base64") };
  return { headers: Object.fromEntries(headers), ...content };
}
