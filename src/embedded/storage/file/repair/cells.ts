// Reads one page of a table or index, cell by cell, so that damage costs only the cells that it touches.
import { PAGE_BYTES } from "../disk-reserve.ts";
import type { SqlValue } from "../sqlite.ts";
import type { Pages } from "./pages.ts";

const PAGE_TYPES: Readonly<Record<number, { readonly hasRowids: boolean; readonly isLeaf: boolean }>> = {
  2: { hasRowids: false, isLeaf: false },
  5: { hasRowids: true, isLeaf: false },
  10: { hasRowids: false, isLeaf: true },
  13: { hasRowids: true, isLeaf: true },
};
/** The file's own header comes first on page 1. */
const FILE_HEADER_BYTES = 100;
const HEADER = { cellCount: 3, lastChild: 8, leafLength: 8, branchLength: 12 };
/** How much of a row stays in its page. The rest is in a chain of overflow pages. */
const LOCAL_BYTES = {
  least: Math.floor(((PAGE_BYTES - 12) * 32) / 255) - 23,
  mostWithRowid: PAGE_BYTES - 35,
  mostWithout: Math.floor(((PAGE_BYTES - 12) * 64) / 255) - 23,
};
const OVERFLOW_BYTES = PAGE_BYTES - 4;
const MAX_ROW_BYTES = 1e9;
/** By serial type: NULL, six sizes of integer, a float, and the constants 0 and 1. */
const VALUE_BYTES = [0, 1, 2, 3, 4, 6, 8, 8, 0, 0];
const FIRST_BLOB_TYPE = 12;

export interface RawRow {
  /** Absent in an index, and in a table WITHOUT ROWID. */
  readonly rowid: number | undefined;
  readonly values: SqlValue[];
}

export interface PageContent {
  readonly rows: RawRow[];
  readonly children: number[];
  readonly isDamaged: boolean;
}

/** Throws a RangeError on reading past the end. */
class Cursor {
  readonly bytes: Buffer;
  at: number;

  constructor(bytes: Buffer, at: number) {
    this.bytes = bytes;
    this.at = at;
  }

  varint(): number {
    for (let value = 0; ; ) {
      const byte = this.bytes.readUInt8(this.at++);
      value = value * 128 + (byte & 127);
      if (value > Number.MAX_SAFE_INTEGER) throw new RangeError("the number is too large");
      if (byte < 128) return value;
    }
  }

  take(length: number): Buffer {
    if (!(this.at + length <= this.bytes.length)) throw new RangeError("the bytes end too soon");
    this.at += length;
    return this.bytes.subarray(this.at - length, this.at);
  }
}

export function readCells(pages: Pages, number: number): PageContent {
  const page = pages.read(number);
  const start = number === 1 ? FILE_HEADER_BYTES : 0;
  const type = PAGE_TYPES[page.readUInt8(start)];
  if (!type) return { rows: [], children: [], isDamaged: true };
  const { hasRowids, isLeaf } = type;
  const content = { rows: [] as RawRow[], children: [] as number[], isDamaged: false };
  if (!isLeaf) content.children.push(page.readUInt32BE(start + HEADER.lastChild));
  const firstPointer = start + (isLeaf ? HEADER.leafLength : HEADER.branchLength);
  const end = Math.min(firstPointer + 2 * page.readUInt16BE(start + HEADER.cellCount), PAGE_BYTES);
  for (let pointer = firstPointer; pointer < end; pointer += 2) {
    try {
      const cell = new Cursor(page, page.readUInt16BE(pointer));
      if (!isLeaf) content.children.push(cell.take(4).readUInt32BE());
      if (hasRowids && !isLeaf) continue;
      const length = cell.varint();
      const rowid = hasRowids ? cell.varint() : undefined;
      content.rows.push({ rowid, values: valuesIn(payloadOf(pages, cell, length, hasRowids)) });
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      content.isDamaged = true;
    }
  }
  return content;
}

function payloadOf(pages: Pages, cell: Cursor, length: number, hasRowid: boolean): Buffer {
  const most = hasRowid ? LOCAL_BYTES.mostWithRowid : LOCAL_BYTES.mostWithout;
  if (length <= most) return cell.take(length);
  if (length > Math.min(MAX_ROW_BYTES, pages.count * PAGE_BYTES)) throw new RangeError("the row is too large");
  const spare = LOCAL_BYTES.least + ((length - LOCAL_BYTES.least) % OVERFLOW_BYTES);
  const payload = Buffer.alloc(length);
  let filled = cell.take(spare <= most ? spare : LOCAL_BYTES.least).copy(payload);
  for (let next = cell.take(4).readUInt32BE(); filled < length; ) {
    if (next === 0) throw new RangeError("the overflow pages end too soon");
    const page = pages.read(next);
    filled += page.copy(payload, filled, 4);
    next = page.readUInt32BE();
  }
  return payload;
}

function valuesIn(payload: Buffer): SqlValue[] {
  const types = new Cursor(payload, 0);
  const headerBytes = types.varint();
  const body = new Cursor(payload, headerBytes);
  const values: SqlValue[] = [];
  while (types.at < headerBytes) {
    const type = types.varint();
    const length = type < FIRST_BLOB_TYPE ? VALUE_BYTES[type] : Math.floor((type - FIRST_BLOB_TYPE) / 2);
    values.push(decode(type, body.take(length ?? Number.NaN)));
  }
  if (types.at !== headerBytes || body.at !== payload.length) throw new RangeError("the sizes do not add up");
  return values;
}

function decode(type: number, bytes: Buffer): SqlValue {
  // An empty blob becomes empty text, which is how the server writes it: see `SqlBlob`.
  if (type >= FIRST_BLOB_TYPE) return type % 2 === 0 && bytes.length > 0 ? bytes : bytes.toString();
  if (type === 0) return null;
  if (type >= 8) return type - 8;
  if (type === 7) return bytes.readDoubleBE();
  return type === 6 ? Number(bytes.readBigInt64BE()) : bytes.readIntBE(0, bytes.length);
}
