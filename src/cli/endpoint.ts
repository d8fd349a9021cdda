import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import type { Command } from "commander";
import { causeOf, decodeText } from "../access/files.ts";
import { TO_PEM } from "../access/pem.ts";

export interface TlsFlags {
  readonly caFile?: string;
  readonly certFile?: string;
  readonly keyFile?: string;
}

export function addTlsFlags(command: Command): void {
  command
    .option("--ca-file <pem>", "The CA that signed the server's certificate")
    .option("--cert-file <pem>", "A client certificate")
    .option("--key-file <pem>", "The client certificate's private key");
}

export interface ServerEndpoint {
  readonly host: string;
  readonly port: number;
  /** As `host:port`. */
  readonly authority: string;
  /** Without a slash at its end. */
  readonly path: string;
  /** What comes before an `@`, still percent-encoded. */
  readonly user: readonly [name: string, password: string];
  readonly tls: ConnectionOptions | undefined;
}

/** A scheme's default port, whether it means TLS, and the default port for a URL that has a path. */
type Scheme = readonly [port: number, secure: boolean, portWithPath?: number];

/** Reads the URL that was given for `option`. A URL without a scheme gets the first of `schemes`. */
export function endpointOf(
  text: string,
  option: string,
  schemes: Record<string, Scheme>,
  { caFile, certFile, keyFile }: TlsFlags,
): ServerEndpoint {
  const names = Object.keys(schemes);
  const [, scheme = names[0] as string, rest] = /^(?:([a-z+]+):\/\/)?(.*)$/s.exec(text.trim()) ?? [];
  // URL drops a port that is the default of a scheme it knows, such as 80 for http. So it is given an unknown scheme.
  const url = names.includes(scheme) && URL.canParse(`any://${rest}`) ? new URL(`any://${rest}`) : undefined;
  if (!url?.hostname) throw new Error(`${option} must be a URL that begins with ${names.join(":// or ")}://`);
  const [defaultPort, secure, portWithPath] = schemes[scheme] as Scheme;
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const path = url.pathname.replace(/\/+$/, "");
  const port = Number(url.port || (path && portWithPath) || defaultPort);
  if (!secure && (caFile || certFile)) throw new Error(`a certificate was given, but ${option} does not ask for TLS`);
  const tls = {
    ca: readPem(caFile),
    cert: readPem(certFile),
    key: readPem(keyFile),
    servername: isIP(host) ? undefined : host,
  };
  return {
    host,
    port,
    authority: `${url.hostname}:${port}`,
    path,
    user: [url.username, url.password],
    tls: secure ? tls : undefined,
  };
}

function readPem(file: string | undefined): string | undefined {
  try {
    return file && decodeText(readFileSync(file), TO_PEM);
  } catch (cause) {
    throw new Error(`cannot read ${file}: ${causeOf(cause)}`, { cause });
  }
}

/** No connection was made, so the server has not had the request. */
export class Unreachable extends Error {
  constructor({ authority }: ServerEndpoint, cause: unknown) {
    const { message, code } = cause as { message?: string; code?: string };
    super(`cannot reach ${authority}: ${code === "ECONNREFUSED" ? "nothing is listening there" : message || code}`);
  }
}
