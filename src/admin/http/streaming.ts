// Answers that come in pieces.
import type { Context } from "hono";
import type { Clock } from "../../broker/clock.ts";
import { Alarm } from "../../broker/primitives/timers.ts";
import type { AdminEnvironment } from "./envelope.ts";
import { PATIENCE_MS } from "./peers.ts";

/** A peer has a deadline for reading each piece, so a large piece would be cut off on a slow link. */
export const PIECE_BYTES = 64 * 1024;
export const JSON_LINES = "application/x-ndjson";

export interface Streamed {
  readonly headers: Readonly<Record<string, string>>;
  readonly chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
  /** Called once: when the last piece has been taken, or when the reader has left or stalled, or `chunks` has thrown. */
  onEnd?(isWhole: boolean, failure?: string): void;
}

/** The header that offers a download. `name` may be a client's text, so all but plain characters are replaced. */
export function attachment(name: string): { "Content-Disposition": string } {
  return { "Content-Disposition": `attachment; filename="${name.replace(/[^\w.-]+/g, "_").slice(-200)}"` };
}

/** The present time, in a form that suits a file's name. */
export function dateStamp(clock: Clock): string {
  return `${new Date(clock.now()).toISOString().slice(0, 19).replaceAll(":", "-")}Z`;
}

async function* piecesOf(chunks: Streamed["chunks"]): AsyncGenerator<Uint8Array, void> {
  for await (const chunk of chunks)
    for (let at = 0; at < chunk.length; at += PIECE_BYTES) yield chunk.subarray(at, at + PIECE_BYTES);
}

export function stream(
  context: Context<AdminEnvironment>,
  clock: Clock,
  { headers, chunks, onEnd }: Streamed,
): Response {
  const { method, signal } = context.req.raw;
  if (method === "HEAD" || signal.aborted) {
    onEnd?.(false);
    return context.body("", 200, headers);
  }
  const pieces = piecesOf(chunks);
  let output: ReadableStreamDefaultController<Uint8Array>;
  let isOver = false;
  const end = (isWhole: boolean, failure?: string): void => {
    stall.cancel();
    if (!isOver) onEnd?.(isWhole, failure);
    isOver = true;
  };
  const cut = (error: unknown): void => {
    end(false, (error as Error).message);
    // On our own port, `@hono/node-server` would print a stream's error to the console, so the socket is closed instead.
    if (context.env.exchange) context.env.exchange.cut();
    else output.error(error);
  };
  // An application's own server has no `HttpPeers` to time out a reader that stalls.
  const stall = new Alarm(clock, () => cut(new Error("the reader has stalled")));
  const body = new ReadableStream<Uint8Array>({
    start(controller) {
      output = controller;
    },
    async pull() {
      stall.cancel();
      try {
        const next = await pieces.next();
        if (isOver) return;
        context.env.exchange?.noteProgress();
        if (next.done) {
          end(true);
          output.close();
        } else {
          stall.setWithin(PATIENCE_MS);
          output.enqueue(next.value);
        }
      } catch (error) {
        cut(error);
      }
    },
    cancel: () => end(false),
  });
  // With neither header, `@hono/node-server` reads ahead to find the length, and takes an early failure for the end.
  const framing: Record<string, string> = "Content-Length" in headers ? {} : { "Transfer-Encoding": "chunked" };
  return context.body(body, 200, { ...headers, ...framing });
}
