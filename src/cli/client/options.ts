import process from "node:process";
import { type Command, InvalidArgumentError } from "commander";
import { addTlsFlags, type TlsFlags } from "../endpoint.ts";
import { repeated } from "../options.ts";

type HeaderPair = readonly [name: string, value: string];

export interface StompFlags extends TlsFlags {
  readonly header?: readonly HeaderPair[];
  readonly url?: string;
  readonly login?: string;
  readonly passcode?: string;
}

export function addStompFlags(command: Command): void {
  command
    .option("-H, --header <name:value>", "A header for each frame; may be repeated", repeated(parseHeader))
    .option("--url <url>", "tcp://host:port or tls://host:port (KUBEMQ_STOMP_URL, or else tcp://localhost:61613)")
    .option("--login <name>", "Or KUBEMQ_STOMP_LOGIN")
    .option("--passcode <secret>", "A password or JWT; KUBEMQ_STOMP_PASSCODE keeps it out of the process list");
  addTlsFlags(command);
}

function parseHeader(header: string): HeaderPair {
  const colon = header.indexOf(":");
  if (colon < 1) throw new InvalidArgumentError("It must be a name, a colon and a value.");
  return [header.slice(0, colon), header.slice(colon + 1)];
}

export function credentialsOf(flags: StompFlags): { login: string | undefined; passcode: string | undefined } {
  return {
    login: flags.login ?? (process.env.KUBEMQ_STOMP_LOGIN || undefined),
    passcode: flags.passcode ?? (process.env.KUBEMQ_STOMP_PASSCODE || undefined),
  };
}
