// A file system counts its blocks in units of `frsize`. `bsize` is only the size of write that it prefers, which on a
// Docker Desktop bind mount is 256 times as much.
import { execFileSync } from "node:child_process";
import { type StatsFs, statfsSync } from "node:fs";
import process from "node:process";

const USUAL_BLOCK_BYTES = 4096;
const STAT_TIMEOUT_MS = 2000;

/** The block sizes that the `stat` command has reported, by the file system's type and `bsize`. */
const blockSizes = new Map<string, number>();

/** Some file systems report no size at all, and then `totalBytes` is 0. */
export function diskSpaceOf(folder: string): { totalBytes: number; freeBytes: number } {
  const stats = statfsSync(folder);
  const blockBytes = blockBytesOf(folder, stats);
  return { totalBytes: stats.blocks * blockBytes, freeBytes: stats.bavail * blockBytes };
}

/** `frsize` and `bsize` can differ only on Linux. Some runtimes leave `frsize` out, and some fill it with `bsize`. */
function blockBytesOf(folder: string, { type, bsize, frsize }: StatsFs & { frsize?: number }): number {
  if (frsize && frsize !== bsize) return frsize;
  if (process.platform !== "linux" || bsize <= USUAL_BLOCK_BYTES) return bsize;
  const key = `${type} ${bsize}`;
  // A container may lack `stat`. The usual size may then understate the free space, which is the safe mistake.
  const bytes = blockSizes.get(key) ?? (askStat(folder) || USUAL_BLOCK_BYTES);
  blockSizes.set(key, bytes);
  return bytes;
}

function askStat(folder: string): number {
  try {
    return Number(execFileSync("stat", ["-f", "-c", "%S", "--", folder], { stdio: "pipe", timeout: STAT_TIMEOUT_MS }));
  } catch {
    return 0;
  }
}
