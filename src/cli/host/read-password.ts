import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { causeOf, decodeText } from "../../access/files.ts";
import { limited } from "../chunks.ts";

/** Leaves room for the rest of a CONNECT frame's headers. */
const MAX_PASSWORD_BYTES = 1024;

/** From a hidden prompt at a terminal, and from standard input otherwise. */
export async function readPassword(login: string): Promise<string> {
  const password = process.stdin.isTTY ? await askTwice(login) : await readPiped();
  if (password === "") throw new Error("the password is empty");
  if (/\p{Cc}/u.test(password)) throw new Error("the password must be one line, with no control characters");
  if (Buffer.byteLength(password) > MAX_PASSWORD_BYTES)
    throw new Error(`a password has at most ${MAX_PASSWORD_BYTES} bytes`);
  return password;
}

async function readPiped(): Promise<string> {
  try {
    const bytes = await buffer(limited(process.stdin, 2 * MAX_PASSWORD_BYTES));
    return decodeText(bytes).replace(/[\r\n]+$/, "");
  } catch (error) {
    throw new Error(`standard input: ${causeOf(error)}`);
  }
}

async function askTwice(login: string): Promise<string> {
  const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });
  const terminal = createInterface({ input: process.stdin, output: nowhere, terminal: true, historySize: 0 });
  const lines = terminal[Symbol.asyncIterator]();
  const ask = async (question: string): Promise<string> => {
    process.stderr.write(question);
    const { done, value } = await lines.next();
    process.stderr.write("\n");
    if (done) throw new Error("no password was given, so nothing has changed");
    return value;
  };
  try {
    const password = await ask(`Password for ${login}: `);
    if (password !== (await ask("Again: "))) throw new Error("the two passwords differ, so nothing has changed");
    return password;
  } finally {
    terminal.close();
  }
}
