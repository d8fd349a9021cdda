interface Pausable {
  pause(): unknown;
  resume(): unknown;
}

/** Turns a socket that pushes its data into a stream that pauses the socket when the reader falls behind. */
export class PushedInput {
  readonly readable: ReadableStream<Uint8Array>;
  readonly #socket: Pausable;
  #controller: ReadableStreamDefaultController<Uint8Array> | undefined;
  #paused = false;

  constructor(socket: Pausable) {
    this.#socket = socket;
    // Two chunks of slack, so that a reader that keeps up never pays for a pause.
    this.readable = new ReadableStream<Uint8Array>(this, { highWaterMark: 2 });
  }

  push(chunk: Uint8Array): void {
    if (!this.#controller) return;
    this.#controller.enqueue(chunk);
    if (this.#paused || (this.#controller.desiredSize ?? 0) > 0) return;
    this.#paused = true;
    this.#socket.pause();
  }

  end(): void {
    this.#controller?.close();
    this.#controller = undefined;
  }

  // The stream calls the rest.

  start(controller: ReadableStreamDefaultController<Uint8Array>): void {
    this.#controller = controller;
  }

  pull(): void {
    if (!this.#paused) return;
    this.#paused = false;
    this.#socket.resume();
  }

  cancel(): void {
    this.#controller = undefined;
  }
}
