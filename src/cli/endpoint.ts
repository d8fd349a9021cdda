import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import type { Values } from "./options.ts";

export const TLS_OPTIONS = {
  "ca-file": { type: "string" },
  "cert-file": { type: "string" },
  "key-file": { type: "string" },
} as const;
export const TLS_HELP = `  --ca-file <pem>        The CA that signed the server's certificate
  --cert-file <pem>      A client certificate
  --key-file <pem>       Its private key
`;

export interface ServerEndpoint {
  readonly host: string;
  readonly port: number;
  /** As `host:port`. */
  readonly authority: string;
  /** Without a slash at its end. */
  readonly path: string;
  readonly tls: ConnectionOptions | undefined;
}

/** A scheme's default port, whether it means TLS, and the default port for a URL that has a path. */
type Scheme = readonly [port: number, secure: boolean, portWithPath?: number];

/** The first of `schemes` is assumed when there is none. */
export function endpointOf(
  text: string,
  option: string,
  schemes: Record<string, Scheme>,
  values: Values<typeof TLS_OPTIONS>,
): ServerEndpoint {
  const names = Object.keys(schemes);
  const [, scheme = names[0] as string, rest] = /^(?:([a-z+]+):\/\/)?(.*)$/s.exec(text.trim()) ?? [];
  // A scheme that URL does not know, so that it keeps a port such as 80.
  const url = names.includes(scheme) && URL.canParse(`any://${rest}`) ? new URL(`any://${rest}`) : undefined;
  if (!url?.hostname) throw new Error(`${option} must be a URL that begins with ${names.join(":// or ")}://`);
  const [defaultPort, secure, portWithPath] = schemes[scheme] as Scheme;
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const path = url.pathname.replace(/\/+$/, "");
  const port = Number(url.port || (path && portWithPath) || defaultPort);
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
  return { host, port, authority: `${url.hostname}:${port}`, path, tls: secure ? tls : undefined };
}

export function cannotReach({ authority }: ServerEndpoint, error: unknown): Error {
  const { message, code } = error as { message?: string; code?: string };
  return new Error(
    `cannot reach ${authority}: ${code === "ECONNREFUSED" ? "nothing is listening there" : message || code}`,
  );
}
