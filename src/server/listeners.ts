import type { Address, Certificates, Listener } from "../access/network/listener.ts";
import { SETTINGS, type Settings } from "./settings.ts";

const PORT_SETTINGS = { stomp: "port", tls: "tlsPort", ws: "wsPort", grpc: "grpcPort", admin: "adminPort" } as const;
export type ListenerName = keyof typeof PORT_SETTINGS;

/** With port 0, how many times to try for a port that is free on both loopback addresses. */
const PORT_ATTEMPTS = 5;

const CAUSES: Readonly<Record<string, string>> = {
  EADDRINUSE: "the port is already in use",
  EACCES: "this user may not open that port",
  EADDRNOTAVAIL: "STOMPGATE_HOST is not an address of this machine",
  ENOTFOUND: "STOMPGATE_HOST is not a known host name",
};

type Listen = (address: Address) => Promise<Listener>;

/** The server's open ports. */
export class Listeners {
  readonly ports: Partial<Record<ListenerName, number>> = {};
  readonly urls: Partial<Record<ListenerName, string>> = {};
  readonly #settings: Settings;
  readonly #open = new Map<ListenerName, Listener[]>();

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  async open(name: ListenerName, scheme: string, listen: Listen, host = this.#settings.host): Promise<void> {
    const port = this.#settings[PORT_SETTINGS[name]];
    if (port === "off") return;
    const shownHost = host.includes(":") ? `[${host}]` : host;
    try {
      const listeners = host === "localhost" ? await listenOnLoopback(port, listen) : [await listen({ host, port })];
      this.#open.set(name, listeners);
      this.ports[name] = listeners[0]?.port ?? port;
      this.urls[name] = `${scheme}://${shownHost}:${this.ports[name]}`;
    } catch (error) {
      const setting = SETTINGS.find(({ key }) => key === PORT_SETTINGS[name]);
      const cause = CAUSES[codeOf(error)] ?? (error as Error).message;
      throw new Error(
        `cannot listen on ${shownHost}:${port}, set by ${setting?.variable} (--${setting?.flag}): ${cause}`,
        { cause: error },
      );
    }
  }

  useCertificates(certificates: Certificates): void {
    for (const listener of [...this.#open.values()].flat()) listener.useCertificates?.(certificates);
  }

  async close(...names: ListenerName[]): Promise<void> {
    const open = names.flatMap((name) => this.#open.get(name) ?? []);
    for (const name of names) this.#open.delete(name);
    await Promise.all(open.map((listener) => listener.close()));
  }
}

/** A client may resolve `localhost` to 127.0.0.1 or to ::1, so this listens on both, with the same port. */
async function listenOnLoopback(port: number, listen: Listen): Promise<Listener[]> {
  for (let attempt = 1; ; attempt++) {
    const first = await listen({ host: "127.0.0.1", port });
    try {
      return [first, await listen({ host: "::1", port: first.port })];
    } catch (error) {
      // Any other failure means that this machine has no IPv6.
      if (codeOf(error) !== "EADDRINUSE") return [first];
      await first.close();
      if (port !== 0 || attempt === PORT_ATTEMPTS) throw error;
    }
  }
}

function codeOf(error: unknown): string {
  return (error as { code?: string }).code ?? "";
}
