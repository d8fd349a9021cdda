import process from "node:process";
import { isRequestPattern, type RequestPattern } from "../../broker/message.ts";
import { parseDestinations } from "../../session/destinations/destination.ts";
import { behavioursOf } from "../../session/profiles.ts";
import { countOf, readCommandLine } from "../options.ts";
import { interruptible } from "../signals.ts";
import { bodyLine, print } from "../terminal.ts";
import { bodyFrom } from "./input.ts";
import { headersOf, STOMP_HELP, STOMP_OPTIONS } from "./options.ts";
import { StompClient } from "./stomp-client.ts";

const HELP = `Usage: stompgate request <destination> [body] [options]

Sends a command (/command/...) or query (/query/...) and prints the reply's body.
Without a body, it sends what is piped in. A failure or a timeout exits with 1.

  --timeout <ms>         How long to wait, up to the server's limit
${STOMP_HELP}`;

const INBOX = "/reply/command-line";

export function requestChannelOf(destination: string): { pattern: RequestPattern; channel: string } {
  const [{ pattern, channel }] = parseDestinations(destination, behavioursOf("kubemq"), { subscribing: false });
  if (!isRequestPattern(pattern)) throw new Error("the destination must begin with /command/ or /query/");
  return { pattern, channel };
}

export async function request(args: string[]): Promise<number> {
  const line = await readCommandLine(args, { ...STOMP_OPTIONS, timeout: { type: "string" } }, HELP);
  if (!line) return 0;
  const { subject: destination, extra, values } = line;
  requestChannelOf(destination);
  const timeout =
    values.timeout === undefined ? [] : [["timeout", String(countOf(values.timeout, "--timeout"))] as const];
  const headers = [["destination", destination], ["reply-to", INBOX], ...timeout, ...headersOf(values)] as const;
  const body = await bodyFrom(extra ?? (process.stdin.isTTY ? "" : undefined));

  const reply = await StompClient.use(values, (client) => {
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
  return 0;
}
