import type { App } from "./envelope.ts";
import type { AdminOptions } from "./options.ts";
import type { Exchange } from "./peers.ts";

export type AdminHandler = (
  request: Request,
  socketAddress: string | undefined,
  exchange?: Exchange,
) => Promise<Response>;

/** The app and its libraries load on the first request, which keeps them out of start-up time and idle memory. */
export function adminHandler(options: AdminOptions): AdminHandler {
  let app: Promise<App> | undefined;
  return async (request, socketAddress, exchange) => {
    app ??= import("./app.ts").then(({ createApp }) => createApp(options));
    return (await app).fetch(request, { socketAddress, exchange });
  };
}
