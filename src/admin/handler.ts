import type { App } from "./envelope.ts";
import type { AdminOptions } from "./options.ts";

export type AdminHandler = (
  request: Request,
  socketAddress: string | undefined,
  onProgress?: () => void,
) => Promise<Response>;

/** The app and its libraries load on the first request, which keeps them out of start-up time and idle memory. */
export function adminHandler(options: AdminOptions): AdminHandler {
  let app: Promise<App> | undefined;
  return async (request, socketAddress, onProgress) => {
    app ??= import("./app.ts").then(({ createApp }) => createApp(options));
    return (await app).fetch(request, { socketAddress, onProgress });
  };
}
