import { writeFileSync } from "node:fs";
import type { TestContext } from "node:test";
import type { SettingsInput } from "../../src/server/settings.ts";
import { keptLog } from "../access/support.ts";
import { startAdmin } from "../admin/support.ts";
import { definitionsFileOf } from "../support/definitions.ts";
import { FakeClock } from "../support/fake-clock.ts";

/** A stand-in for RabbitMQ with these definitions, on a fake clock. */
export async function startWith(t: TestContext, definitions: object, settings: SettingsInput = {}) {
  const [definitionsFile, clock, log] = [definitionsFileOf(t, definitions), new FakeClock(), keptLog()];
  const all = { profile: "rabbitmq", definitionsFile, ...log.settings, ...settings } as const;
  const server = await startAdmin(t, all, { clock, writeLog: log.writeLog });
  return Object.assign(server, {
    fakeClock: clock,
    log,
    redefine(changed: object) {
      writeFileSync(definitionsFile, JSON.stringify(changed));
      return server.reload();
    },
    /** The bodies in each queue that has any, by its listed name. */
    async contents() {
      const found: Record<string, string> = {};
      for (const { name, depth } of (await server.broker.channels.list({ pattern: "queues", offset: 0, limit: 100 }))
        .channels) {
        const messages = depth
          ? await server.broker.channels.browse("queues", name, { after: 0, limit: 100, maxBytes: 1e6 })
          : [];
        if (messages.length > 0)
          found[name.replace(/^_stompgate\.host\.(\w+)\./, "$1:")] = messages
            .map(({ body }) => Buffer.from(body))
            .join(" ");
      }
      return found;
    },
    async refusedEntry(headers: Record<string, string>, message = "access denied") {
      const client = await server.open();
      client.write("CONNECT", { "accept-version": "1.2", ...headers });
      return (await client.error(message)).text;
    },
  });
}
