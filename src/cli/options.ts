import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import process from "node:process";
import type { ConnectionOptions } from "node:tls";
import { type ParseArgsConfig, parseArgs } from "node:util";
import { print } from "./terminal.ts";

type Options = NonNullable<ParseArgsConfig["options"]>;
type Values<T extends Options> = ReturnType<typeof parseArgs<{ options: T }>>["values"];

export const TLS_OPTIONS = {
  "ca-file": { type: "string" },
  "cert-file": { type: "string" },
  "key-file": { type: "string" },
} as const;
export const TLS_HELP = `  --ca-file <pem>        The CA that signed the server's certificate
  --cert-file <pem>      A client certificate
  --key-file <pem>       Its private key
`;

export const LOGIN_OPTIONS = { login: { type: "string" }, passcode: { type: "string" }, ...TLS_OPTIONS } as const;
export const LOGIN_HELP = `  --login <name>         Or KUBEMQ_STOMP_LOGIN
  --passcode <secret>    A password or JWT; KUBEMQ_STOMP_PASSCODE keeps it out of the process list
${TLS_HELP}`;

export const STOMP_OPTIONS = {
  url: { type: "string" },
  header: { type: "string", short: "H", multiple: true },
  ...LOGIN_OPTIONS,
} as const;
export const STOMP_HELP = `  -H, --header <n:v>     A header for the frame; may be repeated
  --url <url>            tcp://host:port or tls://host:port (KUBEMQ_STOMP_URL, or else tcp://localhost:61613)
${LOGIN_HELP}`;

export type StompValues = Values<typeof STOMP_OPTIONS>;

export interface CommandLine<T extends Options> {
  /** The first argument, which every command needs. */
  readonly subject: string;
  readonly extra: string | undefined;
  readonly values: Values<T>;
}

/** Gives nothing after printing `help`, whose first line shows the usage. */
export async function readCommandLine<const T extends Options>(
  args: string[],
  options: T,
  help: string,
  maxArguments: 1 | 2,
): Promise<CommandLine<T> | undefined> {
  const all: Options = { ...options, help: { type: "boolean", short: "h" } };
  const { values, positionals } = parseArgs({ args, options: all, allowPositionals: true });
  if (values.help) return void (await print(help));
  const [subject, extra] = positionals;
  if (subject === undefined || positionals.length > maxArguments) {
    throw new Error(
      `${subject === undefined ? "an argument is missing" : "too many arguments"}. ${help.split("\n")[0]}`,
    );
  }
  return { subject, extra, values: values as Values<T> };
}

export function headersOf(values: StompValues): [string, string][] {
  return (values.header ?? []).map((header) => {
    const colon = header.indexOf(":");
    if (colon < 1) throw new Error(`--header must be name:value, not ${JSON.stringify(header)}`);
    return [header.slice(0, colon), header.slice(colon + 1)];
  });
}

/** No option means no limit. */
export function countOf(text: string | undefined, option = "--count"): number {
  if (text === undefined) return Number.POSITIVE_INFINITY;
  if (!/^[1-9]\d*$/.test(text))
    throw new Error(`${option} must be a whole number above 0, not ${JSON.stringify(text)}`);
  return Number(text);
}

export function credentialsOf(values: Values<typeof LOGIN_OPTIONS>): {
  login: string | undefined;
  passcode: string | undefined;
} {
  return {
    login: values.login ?? (process.env.KUBEMQ_STOMP_LOGIN || undefined),
    passcode: values.passcode ?? (process.env.KUBEMQ_STOMP_PASSCODE || undefined),
  };
}

export interface Endpoint {
  readonly host: string;
  readonly port: number;
  /** As `host:port`. */
  readonly authority: string;
  readonly tls: ConnectionOptions | undefined;
}

/** `schemes` gives each scheme's default port and whether it means TLS. The first is assumed when there is none. */
export function endpointOf(
  text: string,
  option: string,
  schemes: Record<string, readonly [port: number, secure: boolean]>,
  values: Values<typeof TLS_OPTIONS>,
): Endpoint {
  const names = Object.keys(schemes);
  const [, scheme = names[0] as string, rest] = /^(?:([a-z+]+):\/\/)?(.*)$/s.exec(text.trim()) ?? [];
  // A scheme that URL does not know, so that it keeps a port such as 80.
  const url = names.includes(scheme) && URL.canParse(`any://${rest}`) ? new URL(`any://${rest}`) : undefined;
  if (!url?.hostname) throw new Error(`${option} must be a URL that begins with ${names.join(":// or ")}://`);
  const [defaultPort, secure] = schemes[scheme] as readonly [number, boolean];
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const port = Number(url.port || defaultPort);
  const read = (name: keyof typeof TLS_OPTIONS): string | undefined =>
    values[name] && readFileSync(values[name], "utf8");
  if (!secure && (values["ca-file"] || values["cert-file"]))
    throw new Error(`a certificate was given, but ${option} does not ask for TLS`);
  const tls = {
    ca: read("ca-file"),
    cert: read("cert-file"),
    key: read("key-file"),
    servername: isIP(host) ? undefined : host,
  };
  return { host, port, authority: `${url.hostname}:${port}`, tls: secure ? tls : undefined };
}

export function cannotReach({ authority }: Endpoint, error: unknown): Error {
  const { message, code } = error as { message?: string; code?: string };
  return new Error(
    `cannot reach ${authority}: ${code === "ECONNREFUSED" ? "nothing is listening there" : message || code}`,
  );
}
