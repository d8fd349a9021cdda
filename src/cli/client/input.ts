import { Buffer } from "node:buffer";
import process from "node:process";
import { buffer } from "node:stream/consumers";
import { limited } from "../chunks.ts";
import { remark } from "../terminal.ts";

/** The argument, or else all of standard input. */
export async function bodyFrom(argument: string | undefined): Promise<Uint8Array> {
  if (argument !== undefined) return Buffer.from(argument);
  if (process.stdin.isTTY) remark("Type the body, then Ctrl-D.");
  return buffer(limited(process.stdin));
}
