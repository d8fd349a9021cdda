import type { AdminApp } from "./http/envelope.ts";
import type { HttpExchange } from "./http/peers.ts";
import type { AdminOptions } from "./options.ts";

export type AdminHandler = (
  request: Request,
  socketAddress: string | undefined,
  exchange?: HttpExchange,
) => Promise<Response>;

/** The app and its libraries load on the first request, which keeps them out of start-up time and idle memory. */
export function adminHandler(options: AdminOptions): AdminHandler {
  let app: Promise<AdminApp> | undefined;
  return async (request, socketAddress, exchange) => {
    app ??= import("./app.ts").then(({ createApp }) => createApp(options));
    return (await app).fetch(request, { socketAddress, exchange });
  };
}
