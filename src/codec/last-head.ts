import { NO_BODY } from "./frame.ts";
import type { Head } from "./head.ts";

/**
 * A head with its bytes, to recognise it when it comes again. A steady producer repeats its head exactly; comparing is
 * several times quicker than parsing, and frames that share one `headers` let later stages reuse their work too.
 */
export class LastHead {
  /** Of the bytes, with the blank line. */
  length = 0;
  head: Head | undefined;
  #bytes = NO_BODY;
  #start = 0;

  remember(head: Head, bytes: Uint8Array, start: number, end: number): void {
    this.head = head;
    this.#bytes = bytes;
    this.#start = start;
    this.length = end - start;
  }

  match(bytes: Uint8Array, start: number): Head | undefined {
    const known = this.#bytes;
    const knownStart = this.#start;
    if (start + this.length > bytes.length || bytes[start] !== known[knownStart]) return undefined;
    // Heads that differ mostly do so near their end, in a receipt or an id.
    for (let at = this.length - 1; at > 0; at--) if (bytes[start + at] !== known[knownStart + at]) return undefined;
    return this.head;
  }

  /** Lets go of the chunk that the head came in. */
  detach(): void {
    if (this.#bytes.length === this.length) return;
    this.#bytes = this.#bytes.slice(this.#start, this.#start + this.length);
    this.#start = 0;
  }

  forget(): void {
    this.head = undefined;
  }
}
