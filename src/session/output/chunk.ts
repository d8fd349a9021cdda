/** Told whether the socket took a frame, or never will. */
export interface WriteTracker {
  written(taken: boolean): void;
}

/** Bytes for one write. Frames are added at `used`. */
export class Chunk {
  bytes: Uint8Array;
  /** A message's own body, which other connections may be writing too. */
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
