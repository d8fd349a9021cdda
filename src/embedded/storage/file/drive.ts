// On macOS, `fsync` leaves data in the drive's cache, and only `fcntl(F_FULLFSYNC)` flushes that cache. SQLite makes
// the call under `PRAGMA fullfsync`, but Apple's build of SQLite does not. A runtime with that build supplies the call
// here.
import { closeSync, fsyncSync, openSync } from "node:fs";

interface FullSync {
  /** Returns false if the file system does not know the call. */
  sync(descriptor: number): boolean;
  /** The module that sets `drive.fullSync`. The storage thread starts from that module, so that it has the call too. */
  readonly threadEntry: string;
}

export const drive: { fullSync?: FullSync } = {};

/** Returns once the drive has stored the file. Never use it on an open database: closing the file drops its lock. */
export function syncFile(path: string, flags = "r+"): void {
  const descriptor = openSync(path, flags);
  try {
    if (!drive.fullSync?.sync(descriptor)) fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Makes a rename last through a power cut, where the system can. */
export function syncFolder(folder: string): void {
  try {
    syncFile(folder, "r");
  } catch {
    // Windows and some network file systems cannot sync a folder.
  }
}
