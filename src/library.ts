import { parseSettings, type SettingsInput } from "./config.ts";
import type { Runtime } from "./runtime.ts";
import { launch } from "./server.ts";

/** Any setting, by its flag's name in camel case: `--max-deliveries` is `maxDeliveries`. */
export type ServerOptions = SettingsInput;

export interface RunningServer {
  /** Such as `tcp://localhost:40123`, as `KUBEMQ_STOMP_URL` takes it. */
  readonly url: string;
  readonly port: number;
  /** Those of the other listeners that the options opened. */
  readonly ports: { readonly tls?: number; readonly ws?: number; readonly grpc?: number; readonly admin?: number };
  /** Closes every connection and frees everything. */
  close(): Promise<void>;
}

const EMBEDDED_DEFAULTS: ServerOptions = {
  dataDir: ":memory:",
  logLevel: "silent",
  port: 0,
  tlsPort: 0,
  wsPort: "off",
  grpcPort: "off",
  adminPort: "off",
};

export async function startOn(runtime: Runtime, options: ServerOptions): Promise<RunningServer> {
  if (options.port === "off") throw new Error("port cannot be off here; give 0 for any free port");
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const server = await launch(parseSettings({ ...EMBEDDED_DEFAULTS, ...Object.fromEntries(given) }), { runtime });
  const { stomp, ...ports } = server.ports;
  return { url: server.urls.stomp as string, port: stomp as number, ports, close: server.close };
}
