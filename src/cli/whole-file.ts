import { existsSync, renameSync, rmSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname } from "node:path";
import process from "node:process";
import { causeOf } from "../access/files.ts";
import { syncFile, syncFolder } from "../embedded/storage/file/drive.ts";
import { interruptible, stopSignal } from "./signals.ts";

export function refuseExisting(file: string): void {
  if (existsSync(file)) throw new Error(`${file} exists already; give a new name`);
}

/** The file gets its name only once it is whole and on disk. Resolves to its size. */
export async function saveWhole(file: string, chunks: AsyncIterable<Uint8Array>): Promise<number> {
  const partial = `${file}.${process.pid}.partial`;
  refuseExisting(file);
  // Listen before the partial file exists, or an early signal would end the process and leave that file behind.
  void stopSignal();
  try {
    const size = await interruptible(writeNewFile(partial, chunks));
    refuseExisting(file);
    renameSync(partial, file);
    syncFolder(dirname(file));
    return size;
  } finally {
    if (existsSync(partial)) rmSync(partial);
  }
}

/** Makes a file that only its owner can read. Resolves to the file's size once it is on disk. */
export async function writeNewFile(file: string, chunks: AsyncIterable<Uint8Array>): Promise<number> {
  const handle = await open(file, "wx", 0o600).catch((cause: unknown) => {
    throw new Error(`cannot write in ${dirname(file)}: ${causeOf(cause)}`, { cause });
  });
  try {
    let size = 0;
    for await (const chunk of chunks) {
      await handle.writeFile(chunk);
      size += chunk.length;
    }
    syncFile(file);
    return size;
  } finally {
    await handle.close();
  }
}
