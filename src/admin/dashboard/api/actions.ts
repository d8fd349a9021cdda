// Requests that may take long. Each goes on for as long as the server answers others, so a large purge is not given
// up on, and a hung server is.
import { changes, untilSilence } from "../state/server.ts";
import { call, dataOf, NoAnswer } from "./client.ts";

const LONGEST_MS = 30 * 60_000;
const KEEP_DOWNLOAD_MS = 60_000;

function patience(signal?: AbortSignal): AbortSignal {
  return AbortSignal.any([untilSilence(), AbortSignal.timeout(LONGEST_MS), ...(signal ? [signal] : [])]);
}

function contentOf(body: object | undefined): RequestInit {
  if (body instanceof Blob) return { body, headers: { "Content-Type": "application/x-ndjson" } };
  return body ? { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } } : {};
}

/** Changes something. A body is sent as JSON, or as JSON lines if it is a file. */
export async function act<T>(method: "POST" | "DELETE", path: string, signal?: AbortSignal, body?: object): Promise<T> {
  try {
    return await dataOf(await call(path, { method, signal: patience(signal), ...contentOf(body) }));
  } catch (error) {
    if (!(error instanceof NoAnswer)) throw error;
    const cause = signal?.aborted ? "You stopped waiting" : error.message;
    throw new NoAnswer(`${cause}. The outcome is unknown: check whether it took effect before you try again.`);
  } finally {
    changes.set(changes.value + 1);
  }
}

/** A read that goes through a whole channel. */
export async function survey<T>(path: string): Promise<T> {
  return dataOf(await call(path, { signal: patience() }));
}

/** Gives the file's name, which the server chooses, and an export's bound. A plain link could not carry the token. */
export async function download(path: string): Promise<{ name: string; through: string | null }> {
  const response = await call(path, { signal: patience() });
  const blob = await response.blob().catch(() => {
    throw new NoAnswer("The download was cut short, and nothing was saved");
  });
  const name = /filename="([^"]+)"/.exec(response.headers.get("Content-Disposition") ?? "")?.[1] ?? "download";
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_DOWNLOAD_MS);
  return { name, through: response.headers.get("Stompgate-Through") };
}
