import { type FileHandle, mkdtemp, open, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Broker } from "../../broker/broker.ts";
import { requireFeature } from "../../broker/capabilities.ts";
import { refuse } from "../http/envelope.ts";
import type { Routes } from "../http/routes.ts";
import { attachment, dateStamp, PIECE_BYTES, stream } from "../http/streaming.ts";
import type { AdminOptions } from "../options.ts";

const DISCARD_BYTES = 8 * 1024 * 1024;

/** The copy's file is unlinked as soon as it is open, so that a server killed during the download leaves no file. */
async function openCopy(broker: Broker): Promise<FileHandle> {
  const folder = await mkdtemp(join(tmpdir(), "stompgate-backup-")).catch((error) =>
    refuse(503, `The copy needs a folder in ${tmpdir()} (${error.code}); set TMPDIR to one that can be written`),
  );
  try {
    const file = join(folder, "stompgate.db");
    await broker.channels.backup(file);
    return await open(file, "r+");
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

async function* chunksOf(copy: FileHandle, size: number): AsyncIterable<Uint8Array> {
  for (let position = 0; position < size; ) {
    const { buffer, bytesRead } = await copy.read(new Uint8Array(PIECE_BYTES), 0, PIECE_BYTES, position);
    if (bytesRead === 0) throw new Error("the copy is cut short");
    position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

/** Freeing a large file all at once would delay other syncs on the same disk, so the file is shrunk in steps. */
async function discard(copy: FileHandle, size: number): Promise<void> {
  try {
    for (let left = size - DISCARD_BYTES; left > 0; left -= DISCARD_BYTES) {
      await copy.truncate(left);
      await copy.sync();
    }
  } finally {
    await copy.close();
  }
}

export function addBackup(routes: Routes, options: AdminOptions): void {
  let isUnderWay = false;

  routes.raw("GET /api/backup", {
    summary: "A consistent copy of the embedded broker's data",
    role: "operate",
    answer: "A whole stompgate.db",
    async handle({ operator, audit, context }) {
      operator.require("operate", undefined);
      requireFeature(options.broker.capabilities, "local storage");
      if (isUnderWay) refuse(409, "Another backup is under way");
      isUnderWay = true;
      const name = `stompgate-${dateStamp(options.clock)}.db`;
      const copy = await openCopy(options.broker).catch((error: unknown) => {
        isUnderWay = false;
        audit("backup_cut", { failure: (error as Error).message });
        if (/ENOSPC|disk is full/.test(String(error)))
          refuse(503, `${(error as Error).message}. Free some room in ${tmpdir()}, or set TMPDIR to another folder`);
        throw error;
      });
      const { size } = await copy.stat();
      audit("backup", { bytes: size });
      return stream(context, options.outsideClock, {
        headers: { "Content-Type": "application/vnd.sqlite3", "Content-Length": String(size), ...attachment(name) },
        chunks: chunksOf(copy, size),
        onEnd(isWhole) {
          isUnderWay = false;
          discard(copy, size).catch(() => {});
          if (!isWhole) audit("backup_cut", { bytes: size });
        },
      });
    },
  });
}
