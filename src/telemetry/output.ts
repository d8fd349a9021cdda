import { fstatSync } from "node:fs";
import { Socket } from "node:net";
import process from "node:process";
import { Writable } from "node:stream";
import type { TelemetryClock } from "./time.ts";

/** How many characters may wait while the log's reader is stalled. Further lines are dropped. */
const MAX_WAITING = 1024 * 1024;
const FLUSH_PATIENCE_MS = 1000;

/** Writes lines to a stream without ever waiting for it. */
export class StreamOutput {
  readonly #stream: Writable;
  // Counted here, because not every runtime's standard output keeps `writableLength`.
  #waiting = 0;
  #broken = false;
  #emptied: (() => void) | undefined;

  constructor(stream: Writable) {
    this.#stream = stream;
    stream.on("error", () => {
      this.#broken = true;
    });
  }

  /** Takes a line without its line end. Returns false if the line was dropped. */
  write(line: string): boolean {
    if (this.#broken || this.#waiting >= MAX_WAITING) return false;
    this.#waiting += line.length;
    this.#stream.write(`${line}\n`, () => {
      this.#waiting -= line.length;
      if (this.#waiting === 0) this.#emptied?.();
    });
    return true;
  }

  /** Waits, briefly, for the written lines to leave. */
  async flush(clock: TelemetryClock): Promise<void> {
    if (this.#broken || this.#waiting === 0) return;
    await new Promise<void>((resolve) => {
      const cancel = clock.after(FLUSH_PATIENCE_MS, resolve);
      this.#emptied = () => {
        cancel();
        resolve();
      };
    });
  }
}

let shared: StreamOutput | undefined;

/** One for the process, however many servers it runs. */
export function standardOutput(): StreamOutput {
  shared ??= new StreamOutput(blocksOnPipe() ? new Socket({ fd: 1, readable: false }).unref() : process.stdout);
  return shared;
}

/** Where standard output is a bare `Writable` it writes synchronously, and a full pipe would stop the whole server. */
function blocksOnPipe(): boolean {
  if (process.stdout.constructor !== Writable) return false;
  const target = fstatSync(1);
  return target.isFIFO() || target.isSocket();
}
