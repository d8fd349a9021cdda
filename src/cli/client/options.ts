import process from "node:process";
import { type Command, InvalidArgumentError } from "commander";
import { addTlsFlags, endpointOf, type ServerEndpoint, type TlsFlags } from "../endpoint.ts";
import { repeated } from "../options.ts";

const SCHEMES = { tcp: [61613, false], tls: [61614, true], stomp: [61613, false], ssl: [61614, true] } as const;

type HeaderPair = readonly [name: string, value: string];

export interface StompFlags extends TlsFlags {
  readonly header?: readonly HeaderPair[];
  readonly url?: string;
  readonly vhost?: string;
  readonly login?: string;
  readonly passcode?: string;
}

export function addStompFlags(command: Command): void {
  command
    .option("-H, --header <name:value>", "A header for each frame; may be repeated", repeated(parseHeader))
    .option("--url <url>", "tcp://host:port or tls://host:port (KUBEMQ_STOMP_URL, or else tcp://localhost:61613)")
    .option("--vhost <name>", "The virtual host, which may also be the URL's path")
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

/** All that is needed to connect. */
export interface StompAccount {
  readonly endpoint: ServerEndpoint;
  readonly vhost: string | undefined;
  readonly login: string | undefined;
  readonly passcode: string | undefined;
}

/** Reads `tcp://login:passcode@host:port/vhost`, of which only the host is required. */
export function accountOf(url: string, option: string, flags: TlsFlags): StompAccount {
  const endpoint = endpointOf(url, option, SCHEMES, flags);
  try {
    const [vhost, login, passcode] = [endpoint.path.slice(1), ...endpoint.user].map(
      (each) => decodeURIComponent(each) || undefined,
    );
    return { endpoint, vhost, login, passcode };
  } catch (cause) {
    throw new Error(`in ${option}, write a % as %25`, { cause });
  }
}

export function accountIn(flags: StompFlags): StompAccount {
  const inUrl = accountOf(
    flags.url ?? (process.env.KUBEMQ_STOMP_URL || "localhost"),
    "--url (KUBEMQ_STOMP_URL)",
    flags,
  );
  const { login = inUrl.login, passcode = inUrl.passcode } = credentialsOf(flags);
  return { ...inUrl, vhost: flags.vhost ?? inUrl.vhost, login, passcode };
}
