// The storage thread allocates few objects, so its garbage collector seldom runs. Large buffers are freed by hand.
import { MessageChannel } from "node:worker_threads";
import { LARGE_BODY_BYTES } from "../../broker/message.ts";

/** Node 20 has no `ArrayBuffer.transfer`. There, transferring a buffer to a closed port frees it at once. */
const closedPort = "transfer" in ArrayBuffer.prototype ? undefined : new MessageChannel().port1;
closedPort?.close();

export function free(buffer: ArrayBufferLike & { transfer?(length: number): unknown }): void {
  if (buffer.byteLength < LARGE_BODY_BYTES) return;
  if (closedPort) closedPort.postMessage(buffer, [buffer as ArrayBuffer]);
  else buffer.transfer?.(0);
}
