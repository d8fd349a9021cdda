import { Buffer } from "node:buffer";
import process from "node:process";

/** Control characters, and the Unicode characters that break a line or reverse the direction of the text. */
const CONTROLS = /[\p{Cc}\p{Zl}\p{Zp}\u202a-\u202e\u2066-\u2069]/gu;

/** Resolves once standard output has taken it all; rejects if the reader has gone. */
export function print(data: string | Uint8Array): Promise<void> {
  if (process.stdout.listenerCount("error") === 0) process.stdout.on("error", () => {});
  return new Promise((resolve, reject) => {
    process.stdout.write(data, (error) =>
      error ? reject(new Error(`cannot write the output: ${error.message}`)) : resolve(),
    );
  });
}

/** Writes one line to standard error, so that it stays out of a pipe. Never rejects. */
export function remark(text: string): Promise<void> {
  if (process.stderr.listenerCount("error") === 0) process.stderr.on("error", () => {});
  return new Promise((resolve) => process.stderr.write(`${printable(text)}\n`, () => resolve()));
}

/** At a terminal, replaces the line of progress with `text`; "" removes the line. Elsewhere, does nothing. */
export function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
}

/** Whether the person at the terminal answers yes. */
export async function confirm(question: string): Promise<boolean> {
  process.stderr.write(`${printable(question)} [y/N] `);
  for await (const typed of process.stdin) return /^y(es)?$/i.test(String(typed).trim());
  return false;
}

/** The error's message, as one line. */
export function messageOf(error: unknown): string {
  return (error instanceof Error ? error.message : String(error)).trim().replace(/\s*\p{Cc}+\s*/gu, " ");
}

/** Replaces each character that a terminal would obey with an escape such as \x1b, except for those in `kept`. */
export function printable(text: string, kept = ""): string {
  return text.replace(CONTROLS, (character) => {
    if (kept.includes(character)) return character;
    return character > "\xff" ? `\\u${hexOf(character, 4)}` : `\\x${hexOf(character, 2)}`;
  });
}

/** The same JSON, with an escape for each control character that JSON allows in a string. */
export function printableJson(json: string): string {
  return json.replace(CONTROLS, (character) => (character === "\n" ? character : `\\u${hexOf(character, 4)}`));
}

export function jsonLine(value: unknown): string {
  return `${printableJson(JSON.stringify(value))}\n`;
}

/** A message's body and a line end. A terminal is shown control characters instead of obeying them. */
export function bodyLine(body: Uint8Array): string | Uint8Array {
  if (!process.stdout.isTTY) return Buffer.concat([body, Buffer.from("\n")]);
  return `${printable(new TextDecoder().decode(body), "\n\t")}\n`;
}

function hexOf(character: string, digits: number): string {
  return character.charCodeAt(0).toString(16).padStart(digits, "0");
}
