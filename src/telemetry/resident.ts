import process from "node:process";

/** The process's resident memory. On Linux that is read from a file, so it is null while no descriptor is free. */
export function residentBytes(): number | null {
  try {
    return process.memoryUsage.rss() || null;
  } catch {
    return null;
  }
}
