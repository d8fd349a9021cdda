import { once } from "node:events";
import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Address, Certificates, Listener } from "../access/listener.ts";
import type { AdminOptions } from "./options.ts";
import { Peers } from "./peers.ts";

/** One app for a server, however many addresses it listens on. */
const apps = new WeakMap<AdminOptions, Promise<RequestListener>>();

/** The app and its libraries load on the first request, which keeps them out of start-up time and idle memory. */
function appFor(options: AdminOptions): Promise<RequestListener> {
  const app = apps.get(options) ?? import("./app.ts").then(({ createApp }) => createApp(options));
  apps.set(options, app);
  return app;
}

/** Serves the management app. It never asks for a client certificate, since probes have none. */
export async function listenAdmin(
  address: Address,
  certificates: Certificates | undefined,
  options: AdminOptions,
): Promise<Listener> {
  const peers = new Peers(options.outsideClock);
  const serve = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    if (!peers.follow(request, response)) return;
    try {
      await (await appFor(options))(request, response);
    } catch (error) {
      options.monitor.log.error("The management app failed", { error: String(error) });
      response.destroy();
    }
  };
  const secure =
    certificates &&
    (await import("node:https")).createServer({ cert: certificates.cert, key: certificates.key }, serve);
  const server = secure ?? (await import("node:http")).createServer(serve);
  server.on("connection", (socket) => peers.accept(socket));
  await once(server.listen(address.port, address.host), "listening");
  server.on("error", (error) => options.monitor.log.error("The management listener failed", { error: error.message }));

  return {
    port: (server.address() as AddressInfo).port,
    ...(secure && { useCertificates: ({ cert, key }: Certificates) => secure.setSecureContext({ cert, key }) }),
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        peers.dropAll();
      }),
  };
}
