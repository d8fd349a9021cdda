import process from "node:process";
import { TLS_HELP, TLS_OPTIONS } from "../endpoint.ts";
import type { Values } from "../options.ts";

const LOGIN_OPTIONS = { login: { type: "string" }, passcode: { type: "string" }, ...TLS_OPTIONS } as const;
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

export function headersOf(values: StompValues): [string, string][] {
  return (values.header ?? []).map((header) => {
    const colon = header.indexOf(":");
    if (colon < 1) throw new Error(`--header must be name:value, not ${JSON.stringify(header)}`);
    return [header.slice(0, colon), header.slice(colon + 1)];
  });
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
