import { statSync } from "node:fs";

/** 0 for one that is missing. */
export function sizeOf(file: string): number {
  return statSync(file, { throwIfNoEntry: false })?.size ?? 0;
}

/** A database and its log. */
export function sizeWithLog(file: string): number {
  return sizeOf(file) + sizeOf(`${file}-wal`);
}
