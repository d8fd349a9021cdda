import { type FileHandle, mkdtemp, open, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import type { Broker } from "../../broker/broker.ts";
import { type App, auditOperator, FAILURE, refuse } from "../envelope.ts";
import type { AdminOptions } from "../options.ts";

/** The copy loses its name as soon as it is open, so that not even a kill during the download leaves it behind. */
async function openCopy(broker: Broker): Promise<FileHandle> {
  const folder = await mkdtemp(join(tmpdir(), "stompgate-backup-")).catch((error) =>
    refuse(503, `The copy needs a folder in ${tmpdir()} (${error.code}); set TMPDIR to one that can be written`),
  );
  try {
    const file = join(folder, "stompgate.db");
    await broker.channels.backup(file);
    return await open(file);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

export function addBackup(app: App, options: AdminOptions): void {
  let busy = false;

  app.openapi(
    {
      method: "get",
      path: "/api/backup",
      summary: "A consistent copy of the embedded broker's data",
      responses: { 200: { description: "A whole stompgate.db" }, default: FAILURE },
    },
    async (context) => {
      if (options.broker.kind !== "embedded") refuse(501, "A gateway keeps no data; back up KubeMQ itself");
      if (busy) refuse(409, "Another backup is under way");
      busy = true;
      const copying = openCopy(options.broker);
      // However the exchange ends, the next backup waits until this one's space is free.
      const { outgoing } = context.env;
      const ended = new Promise((resolve) => (outgoing.destroyed ? resolve(0) : outgoing.once("close", resolve)));
      let source: Readable | undefined;
      void Promise.allSettled([copying, ended]).then(([copy]) => {
        source?.destroy();
        if (copy.status === "fulfilled") copy.value.close().catch(() => {});
        busy = false;
      });

      const copy = await copying;
      const { size } = await copy.stat();
      auditOperator(options, context, "backup", { bytes: size });
      source = copy.createReadStream({ autoClose: false });
      return context.body(Readable.toWeb(source) as ReadableStream, 200, {
        "Content-Type": "application/vnd.sqlite3",
        "Content-Length": String(size),
        "Content-Disposition": 'attachment; filename="stompgate.db"',
      });
    },
  );
}
