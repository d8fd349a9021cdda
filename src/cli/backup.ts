import { once } from "node:events";
import { existsSync } from "node:fs";
import { open, rename, rm } from "node:fs/promises";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import process from "node:process";
import { text } from "node:stream/consumers";
import { cannotReach, endpointOf, readCommandLine, TLS_HELP, TLS_OPTIONS } from "./options.ts";
import { print, remark } from "./terminal.ts";

const HELP = `Usage: stompgate backup <file> [options]

Saves a consistent copy of a running server's queues and store; - writes it to standard output.
To restore, put the file in an empty data folder as stompgate.db.

  --admin-url <url>      The management app (default http://localhost:61680)
  --token <secret>       Its token; STOMPGATE_ADMIN_TOKEN keeps it out of the process list
${TLS_HELP}`;

const OPTIONS = { ...TLS_OPTIONS, "admin-url": { type: "string" }, token: { type: "string" } } as const;
const SCHEMES = { http: [61680, false], https: [61680, true] } as const;
/** The server is silent while it makes the copy. */
const SILENCE_MS = 30 * 60_000;

export async function backup(args: string[]): Promise<number> {
  const line = await readCommandLine(args, OPTIONS, HELP, 1);
  if (!line) return 0;
  const { subject: file, values } = line;
  if (file !== "-" && existsSync(file)) throw new Error(`${file} exists already; give a new name`);
  const endpoint = endpointOf(values["admin-url"] ?? "localhost", "--admin-url", SCHEMES, values);
  const token = values.token ?? process.env.STOMPGATE_ADMIN_TOKEN;
  const { host, port, tls } = endpoint;
  const call = (tls ? https : http).get({
    host,
    port,
    path: "/api/backup",
    headers: token ? { authorization: `Bearer ${token}` } : {},
    ...tls,
  });
  call.setTimeout(SILENCE_MS, () => call.destroy(new Error("it stopped answering")));
  const [response] = (await once(call, "response").catch((error: unknown) => {
    throw cannotReach(endpoint, error);
  })) as [IncomingMessage];
  if (response.statusCode !== 200) {
    const reason = /"error_string":"((?:[^"\\]|\\.)*)"/.exec(await text(response))?.[1] ?? response.statusMessage;
    throw new Error(`the server refused (${response.statusCode}): ${reason}`);
  }
  if (file === "-") await copy(response, print);
  else remark(`Saved ${await save(response, file)} bytes to ${file}`);
  return 0;
}

/** The file gets its name only once it is whole and on disk. */
async function save(response: IncomingMessage, file: string): Promise<number> {
  const partial = `${file}.${process.pid}.partial`;
  const handle = await open(partial, "wx", 0o600);
  try {
    const bytes = await copy(response, (chunk) => handle.writeFile(chunk));
    await handle.sync();
    await handle.close();
    await rename(partial, file);
    return bytes;
  } finally {
    await rm(partial, { force: true });
  }
}

async function copy(response: IncomingMessage, write: (chunk: Uint8Array) => Promise<void>): Promise<number> {
  let bytes = 0;
  for await (const chunk of response as AsyncIterable<Uint8Array>) {
    await write(chunk);
    bytes += chunk.length;
  }
  if (bytes !== Number(response.headers["content-length"])) throw new Error("the download was cut short");
  return bytes;
}
