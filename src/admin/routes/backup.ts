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
  let underWay: object | undefined;

  app.openapi(
    {
      method: "get",
      path: "/api/backup",
      summary: "A consistent copy of the embedded broker's data",
      responses: { 200: { description: "A whole stompgate.db" }, default: FAILURE },
    },
    async (context) => {
      if (options.broker.kind !== "embedded") refuse(501, "A gateway keeps no data; back up KubeMQ itself");
      if (underWay) refuse(409, "Another backup is under way");
      const thisBackup = {};
      underWay = thisBackup;
      const finish = (): void => {
        if (underWay === thisBackup) underWay = undefined;
      };
      const copying = openCopy(options.broker);
      // However the exchange ends, its space is freed.
      const { outgoing } = context.env;
      const ended = new Promise((resolve) => (outgoing.destroyed ? resolve(0) : outgoing.once("close", resolve)));
      let source: Readable | undefined;
      void Promise.allSettled([copying, ended]).then(([copy]) => {
        source?.destroy();
        if (copy.status === "fulfilled") copy.value.close().catch(() => {});
        finish();
      });

      const copy = await copying;
      const { size } = await copy.stat();
      auditOperator(options, context, "backup", { bytes: size });
      const file = copy.createReadStream({ autoClose: false });
      source = file;
      const body = Readable.toWeb(file) as ReadableStream;
      // The client has it all, and may ask for the next, before the exchange is seen to end.
      file.on("data", () => file.bytesRead === size && finish());
      return context.body(body, 200, {
        "Content-Type": "application/vnd.sqlite3",
        "Content-Length": String(size),
        "Content-Disposition": 'attachment; filename="stompgate.db"',
      });
    },
  );
}
