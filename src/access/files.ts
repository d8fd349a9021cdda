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
export function decodeText(bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new Error("it is not UTF-8 text; save it as UTF-8", { cause });
  }
}

/** Any failure becomes one line with `label`, the path and the cause. What `parse` throws must not quote a secret. */
export async function loadFile<T>(
  label: string,
  path: string,
  parse: (text: string) => T | Promise<T>,
  maxMiB?: number,
): Promise<T> {
  try {
    if (maxMiB && (await stat(path)).size > maxMiB * 2 ** 20) throw new Error(`it is over the limit of ${maxMiB} MiB`);
    return await parse(decodeText(await readFile(path)));
  } catch (error) {
    throw new Error(`${label} ${path}: ${causeOf(error)}`, { cause: error });
  }
}
