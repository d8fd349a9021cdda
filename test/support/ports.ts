import { randomInt } from "node:crypto";
import { once } from "node:events";
import net from "node:net";

/** Below the ports that systems hand out for port 0 and for outgoing connections. */
const [LOWEST, ABOVE_HIGHEST] = [16_000, 32_768];
const given = new Set<number>();

/**
 * A port for a server that will bind it later, or bind it twice. One that port 0 gave would not do: as soon as it is
 * closed, the system may give it to a test that runs beside this one.
 */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(LOWEST, ABOVE_HIGHEST);
    if (given.has(port)) continue;
    given.add(port);
    const server = net.createServer().listen(port, "127.0.0.1");
    if (!(await once(server, "listening").catch(() => false))) continue;
    await once(server.close(), "close");
    return port;
  }
}

export function freePorts(count: number): Promise<number[]> {
  return Promise.all(Array.from({ length: count }, freePort));
}
