const ONES = 0x01010101;
const TOP_BITS = 0x80808080;

export function wordsOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function standsAt(wanted: Uint8Array, bytes: Uint8Array, start: number): boolean {
  for (let at = 0; at < wanted.length; at++) if (bytes[start + at] !== wanted[at]) return false;
  return true;
}

/**
 * Finds the next byte that is a colon, a backslash, CR or below, or not ASCII; or else gives `end`. It tests four at a
 * time, because a call into the runtime costs more than a header line is long.
 */
export function findSpecial(words: DataView, start: number, end: number): number {
  let at = start;
  for (const lastWord = end - 4; at <= lastWord; at = (at + 4) | 0) {
    const marks = markSpecial(words.getInt32(at, true));
    if (marks !== 0) return at + ((31 - Math.clz32(marks & (~marks + 1))) >> 3);
  }
  while (at < end && (markSpecial(words.getUint8(at)) & 0x80) === 0) at++;
  return at;
}

/**
 * Subtracting sets the top bit of each byte that is too small. Its borrow may mark later bytes, but no earlier one. A
 * byte that is not ASCII keeps its top bit in one term at least.
 */
function markSpecial(word: number): number {
  return ((word - 0x0e0e0e0e) | ((word ^ 0x3a3a3a3a) - ONES) | ((word ^ 0x5c5c5c5c) - ONES)) & TOP_BITS;
}
