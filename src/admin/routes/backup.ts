import { type FileHandle, mkdtemp, open, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Broker } from "../../broker/broker.ts";
import { Alarm, type Clock } from "../../broker/clock.ts";
import { type App, auditOperator, FAILURE, refuse } from "../envelope.ts";
import type { AdminOptions } from "../options.ts";
import { PATIENCE_MS } from "../peers.ts";

const CHUNK_BYTES = 64 * 1024;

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

/** Calls `finish` when the last byte is read, or the reader leaves or stops reading. */
function bodyOf(copy: FileHandle, size: number, clock: Clock, finish: () => void): ReadableStream<Uint8Array> {
  const stall = new Alarm(clock, finish);
  let position = 0;
  const end = (): void => {
    stall.cancel();
    finish();
  };
  return new ReadableStream<Uint8Array>({
    async pull(controller) {
      stall.cancel();
      stall.setWithin(PATIENCE_MS);
      const { buffer, bytesRead } = await copy.read(new Uint8Array(CHUNK_BYTES), 0, CHUNK_BYTES, position);
      position += bytesRead;
      controller.enqueue(buffer.subarray(0, bytesRead));
      if (bytesRead > 0 && position < size) return;
      end();
      controller.close();
    },
    cancel: end,
  });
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
      const copying = openCopy(options.broker);
      // However the exchange ends, its space is freed.
      const finish = (): void => {
        if (underWay === thisBackup) underWay = undefined;
        copying.then((copy) => copy.close()).catch(() => {});
      };
      copying.catch(finish);

      const copy = await copying;
      const { size } = await copy.stat();
      auditOperator(options, context, "backup", { bytes: size });
      const isWanted = context.req.raw.method !== "HEAD" && !context.req.raw.signal.aborted;
      if (!isWanted) finish();
      const body = isWanted ? bodyOf(copy, size, options.outsideClock, finish) : "";
      return context.body(body, 200, {
        "Content-Type": "application/vnd.sqlite3",
        "Content-Length": String(size),
        "Content-Disposition": 'attachment; filename="stompgate.db"',
      });
    },
  );
}
