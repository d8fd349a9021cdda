import type { Broker } from "../../broker/broker.ts";
import type { GatewayOptions, GatewaySettings } from "./options.ts";

/** The `Broker` in front of a KubeMQ server. It resolves whether or not that server is up yet. */
export async function connectKubemq(settings: GatewaySettings, options: GatewayOptions): Promise<Broker> {
  // Connect and the generated code are slow to load, and the embedded broker's start should not wait for them.
  const { Gateway } = await import("./gateway.ts");
  return new Gateway(settings, options);
}
