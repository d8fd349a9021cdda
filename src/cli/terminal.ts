import { Buffer } from "node:buffer";
import process from "node:process";

/** Resolves once standard output has taken it all; rejects if the reader has gone. */
export function print(data: string | Uint8Array): Promise<void> {
  if (process.stdout.listenerCount("error") === 0) process.stdout.on("error", () => {});
  return new Promise((resolve, reject) => {
    process.stdout.write(data, (error) =>
      error ? reject(new Error(`cannot write the output: ${error.message}`)) : resolve(),
    );
  });
}

/** A message's body and a line end. A terminal is shown control characters instead of obeying them. */
export function bodyLine(body: Uint8Array): string | Uint8Array {
  if (!process.stdout.isTTY) return Buffer.concat([body, Buffer.from("\n")]);
  const shown = (character: string): string => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`;
  return `${new TextDecoder().decode(body).replace(/[^\P{Cc}\n\t]/gu, shown)}\n`;
}

/** Says what is going on, apart from the output. */
export function remark(text: string): void {
  process.stderr.write(`${text}\n`);
}

/** Resolves at the first SIGINT or SIGTERM. */
export function stopSignal(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => resolve());
  });
}
