// Reads the pages of a database and its WAL without SQLite, which would stop at the first damage and would change the
// files. The layout is that of https://www.sqlite.org/fileformat2.html.
import { closeSync, openSync, readSync } from "node:fs";
import { fileSizeOf } from "../data-folder.ts";
import { PAGE_BYTES } from "../disk-reserve.ts";

const FREE_LIST_AT = { firstTrunk: 32, length: 36 };
const LOG_HEADER = { salts: 16, checksum: 24, length: 32 };
const FRAME_HEADER = { page: 0, sizeAtCommit: 4, salts: 8, checksum: 16, length: 24 };
const FRAME_BYTES = FRAME_HEADER.length + PAGE_BYTES;
/** A file with auto_vacuum has a pointer map: a page of 5-byte entries before each run of the pages they describe. */
const MAP = { first: 2, entryBytes: 5, period: Math.floor(PAGE_BYTES / 5) + 1 };
const MAPPED_AS = { root: 1, free: 2, branchOrLeaf: 5 };
/** SQLite's lock page. A map page that would fall here is moved to the next page. */
const LOCK_PAGE = 2 ** 30 / PAGE_BYTES + 1;

/** Bytes past the end of the file, or that the disk cannot read, come back as zeros. */
function readAt(descriptor: number, position: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  try {
    readSync(descriptor, bytes, 0, length, position);
  } catch (error) {
    if ((error as { code?: string }).code !== "EIO") throw error;
  }
  return bytes;
}

/** Whether `bytes` take the WAL's running checksum from `before` to `after`. */
function sumsTo(bytes: Buffer, before: Buffer, after: Buffer): boolean {
  let [first, second] = [before.readUInt32BE(0), before.readUInt32BE(4)];
  for (let at = 0; at < bytes.length; at += 8) {
    first = (first + bytes.readUInt32LE(at) + second) >>> 0;
    second = (second + bytes.readUInt32LE(at + 4) + first) >>> 0;
  }
  return first === after.readUInt32BE(0) && second === after.readUInt32BE(4);
}

export class Pages {
  /** Pages are numbered from 1. */
  count: number;
  isLogDamaged = false;
  readonly #file: number;
  readonly #log: number | undefined;
  /** The offset in the WAL of each page's latest version. */
  readonly #logged = new Map<number, number>();
  /** The free pages. Known only for a file with no pointer map, and only if its free list is intact. */
  readonly #free: Set<number> | undefined;
  readonly #hasMap: boolean;

  constructor(file: string) {
    const logBytes = fileSizeOf(`${file}-wal`);
    this.count = Math.ceil(fileSizeOf(file) / PAGE_BYTES);
    this.#file = openSync(file, "r");
    this.#log = logBytes > 0 ? openSync(`${file}-wal`, "r") : undefined;
    if (this.#log !== undefined) this.#readLog(this.#log, logBytes);
    this.#hasMap = this.read(MAP.first)[0] === MAPPED_AS.root;
    this.#free = this.#hasMap ? undefined : this.#freeList();
  }

  read(page: number): Buffer {
    if (page < 1 || page > this.count) return Buffer.alloc(PAGE_BYTES);
    const logged = this.#logged.get(page);
    return logged === undefined
      ? readAt(this.#file, (page - 1) * PAGE_BYTES, PAGE_BYTES)
      : readAt(this.#log as number, logged, PAGE_BYTES);
  }

  /** A free page still has the rows that were deleted from it, and they must not come back. */
  useOf(page: number): "free" | "in use" | "unknown" {
    if (this.#free) return this.#free.has(page) ? "free" : "in use";
    let map = page - ((page - MAP.first) % MAP.period);
    if (map === LOCK_PAGE) map++;
    const kind = this.#hasMap && page > map ? this.read(map)[(page - map - 1) * MAP.entryBytes] : undefined;
    if (kind === MAPPED_AS.free) return "free";
    return kind === MAPPED_AS.root || kind === MAPPED_AS.branchOrLeaf ? "in use" : "unknown";
  }

  close(): void {
    closeSync(this.#file);
    if (this.#log !== undefined) closeSync(this.#log);
  }

  /**
   * SQLite ignores the WAL from the first bad frame on. But a crash can tear only the last commit, so a bad commit that
   * is followed by a good one was damaged later. Its frames are used, like any other damaged page.
   */
  #readLog(log: number, logBytes: number): void {
    const header = readAt(log, 0, LOG_HEADER.length);
    let checksum = header.subarray(LOG_HEADER.checksum);
    this.isLogDamaged = header[0] === 0 || !sumsTo(header.subarray(0, LOG_HEADER.checksum), Buffer.alloc(8), checksum);
    // Frames left over from before the WAL was last reset have other salts.
    const saltsAt = this.isLogDamaged ? LOG_HEADER.length + FRAME_BYTES + FRAME_HEADER.salts : LOG_HEADER.salts;
    const salts = readAt(log, saltsAt, 8);
    const frames: [page: number, at: number][] = [];
    let [isWhole, wasWhole] = [true, true];
    for (let at = LOG_HEADER.length; at + FRAME_BYTES <= logBytes; at += FRAME_BYTES) {
      const frame = readAt(log, at, FRAME_BYTES);
      const before = checksum;
      checksum = frame.subarray(FRAME_HEADER.checksum);
      const summed = Buffer.concat([frame.subarray(0, FRAME_HEADER.salts), frame.subarray(FRAME_HEADER.length)]);
      const isSound = sumsTo(summed, before, checksum);
      const isCurrent = [0, 4].some(
        (half) => frame.readUInt32BE(FRAME_HEADER.salts + half) === salts.readUInt32BE(half),
      );
      isWhole &&= isSound && isCurrent;
      if (!isCurrent) continue;
      frames.push([frame.readUInt32BE(FRAME_HEADER.page), at + FRAME_HEADER.length]);
      const size = frame.readUInt32BE(FRAME_HEADER.sizeAtCommit);
      if (size === 0) continue;
      if (isWhole) {
        for (const [page, position] of frames.splice(0)) this.#logged.set(page, position);
        this.count = size;
        this.isLogDamaged ||= !wasWhole;
      }
      [isWhole, wasWhole] = [true, isWhole];
    }
  }

  #freeList(): Set<number> | undefined {
    const header = this.read(1);
    const free = new Set<number>();
    for (let trunk = header.readUInt32BE(FREE_LIST_AT.firstTrunk); trunk > 0 && !free.has(trunk); ) {
      const page = this.read(trunk);
      free.add(trunk);
      const end = Math.min(8 + 4 * page.readUInt32BE(4), PAGE_BYTES);
      for (let at = 8; at < end; at += 4) free.add(page.readUInt32BE(at));
      trunk = page.readUInt32BE(0);
    }
    return header[0] !== 0 && free.size === header.readUInt32BE(FREE_LIST_AT.length) ? free : undefined;
  }
}
