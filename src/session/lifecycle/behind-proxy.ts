import { readProxyHeader } from "../../access/network/proxy-header.ts";
import type { Connection } from "../connection.ts";

/**
 * Reads the PROXY header of a plain connection. Returns the rest of the connection, under the address of the client
 * that the header names, or undefined if the connection ended before its header did.
 */
export async function behindProxy(connection: Connection): Promise<Connection | undefined> {
  const reader = connection.readable.getReader();
  const opening = await readProxyHeader(async () => (await reader.read()).value);
  if (!opening) return undefined;
  const readable = new ReadableStream<Uint8Array>(
    {
      start: (controller) => (opening.rest.length > 0 ? controller.enqueue(opening.rest) : undefined),
      async pull(controller) {
        const { value } = await reader.read();
        if (value) controller.enqueue(value);
        else controller.close();
      },
    },
    { highWaterMark: 0 },
  );
  return {
    transport: connection.transport,
    remote: opening.client ?? connection.remote,
    readable,
    writable: connection.writable,
    destroy: () => connection.destroy(),
  };
}
