import { readFile, stat } from "node:fs/promises";

const SYSTEM_CAUSES = new Map([
  ["ENOENT", "there is no such file or folder"],
  ["ENOTDIR", "there is no such file or folder"],
  ["EACCES", "permission denied"],
  ["EISDIR", "it is a folder, not a file"],
]);

export function causeOf(error: unknown): string {
  const { code = "", message } = error as NodeJS.ErrnoException;
  return SYSTEM_CAUSES.get(code) ?? message;
}

/** Drops a byte-order mark, and throws on anything but UTF-8. */
export function decodeText(bytes: Uint8Array, advice = "save it as UTF-8"): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new Error(`it is not UTF-8 text; ${advice}`, { cause });
  }
}

/** What an application gives in place of a file. It is written out as JSON each time, and so is checked as a file is. */
export interface InlineFile {
  readonly option: string;
  readonly content: unknown;
}

export type FileSource = string | InlineFile;

/** Any failure becomes one line with `label`, the path and the cause. What `parse` throws must not quote a secret. */
export async function loadFile<T>(
  label: string,
  path: FileSource,
  parse: (text: string) => T | Promise<T>,
  { maxMiB, ifNotText }: { maxMiB?: number; ifNotText?: string } = {},
): Promise<T> {
  try {
    if (typeof path !== "string") return await parse(JSON.stringify(path.content));
    if (maxMiB && (await stat(path)).size > maxMiB * 2 ** 20) throw new Error(`it is over the limit of ${maxMiB} MiB`);
    return await parse(decodeText(await readFile(path), ifNotText));
  } catch (error) {
    throw new Error(`${typeof path === "string" ? `${label} ${path}` : path.option}: ${causeOf(error)}`, {
      cause: error,
    });
  }
}
