import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import type { GatewaySettings } from "../options.ts";

const DEFAULT_PORT = "50000";

/** Where KubeMQ is, and how to talk to it. */
export interface KubemqEndpoint {
  readonly origin: string;
  readonly ca: string | undefined;
  readonly token: string | undefined;
  readonly maxMessageBytes: number;
  /** Whether gateways add the sender's identity to each message, as the tag `stompgate-user`. */
  readonly stampUser: boolean;
}

/** Throws a one-line error for a setting that could never work. */
export function readEndpoint(settings: GatewaySettings): KubemqEndpoint {
  const { kubemqAddress: address = "", kubemqTlsCaFile: caFile } = settings;
  const url = new URL(address.includes("://") ? address : `grpc://${address}`);
  if (caFile && url.protocol === "http:") {
    throw new Error("KUBEMQ_TLS_CA_FILE is set but KUBEMQ_ADDRESS begins with http://: use https:// or host:port");
  }
  const secure = caFile !== undefined || url.protocol.endsWith("s:");
  const origin = url.protocol.startsWith("http")
    ? url.origin
    : new URL(`${secure ? "https" : "http"}://${url.hostname}:${url.port || DEFAULT_PORT}`).origin;

  const token = settings.kubemqToken?.trim();
  if (token && /[^ -~]/.test(token)) throw new Error("KUBEMQ_TOKEN must be one line of ASCII text");
  return {
    origin,
    ca: caFile && readCa(caFile),
    token,
    maxMessageBytes: settings.kubemqMaxMessageBytes,
    stampUser: settings.stampUser,
  };
}

function readCa(file: string): string {
  try {
    const pem = new TextDecoder().decode(readFileSync(file));
    // TLS would ignore a file with no certificate in it, and then report the server's certificate as untrusted.
    new X509Certificate(pem);
    return pem;
  } catch (cause) {
    throw new Error(`KUBEMQ_TLS_CA_FILE ${file} is not a readable PEM certificate: ${(cause as Error).message}`, {
      cause,
    });
  }
}
