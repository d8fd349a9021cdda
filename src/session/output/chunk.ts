/** Attached to a frame. `written` is called once, with true if the socket took the frame and false if it never will. */
export interface WriteTracker {
  written(taken: boolean): void;
}

/** Bytes for one write. Frames are added at `used`. */
export class Chunk {
  bytes: Uint8Array;
  /** True if `bytes` is a large message's body, which other connections may be writing too, and not a pooled buffer. */
  readonly borrowed: boolean;
  used = 0;
  frames = 0;
  controlBytes = 0;
  endsInFrame = false;
  trackers: WriteTracker[] | undefined;

  constructor(bytes: Uint8Array, borrowed: boolean) {
    this.bytes = bytes;
    this.borrowed = borrowed;
  }
}
