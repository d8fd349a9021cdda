import { readProxyHeader } from "../access/proxy-header.ts";
import type { Connection } from "./connection.ts";

/** What follows the PROXY header of a plain connection, from the client that it names. Nothing, if it ended first. */
export async function behindProxy(connection: Connection): Promise<Connection | undefined> {
  const reader = connection.readable.getReader();
  const opening = await readProxyHeader(async () => (await reader.read()).value);
  if (!opening) return undefined;
  const source: UnderlyingDefaultSource = {
    start: (controller) => (opening.rest.length > 0 ? controller.enqueue(opening.rest) : undefined),
    async pull(controller) {
      const { value } = await reader.read();
      if (value) controller.enqueue(value);
      else controller.close();
    },
  };
  return {
    transport: connection.transport,
    remote: opening.client ?? connection.remote,
    readable: new ReadableStream(source, { highWaterMark: 0 }),
    writable: connection.writable,
    destroy: () => connection.destroy(),
  };
}

type UnderlyingDefaultSource = Record<
  "start" | "pull",
  (controller: ReadableStreamDefaultController<Uint8Array>) => void
>;
