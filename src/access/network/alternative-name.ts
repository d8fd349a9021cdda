// A certificate's alternative names, read from its DER. The runtimes list them as one text, in which one of them does
// not escape commas, so that a single name there could pass for two.
import { Buffer } from "node:buffer";

const EXTENSIONS_TAG = 0xa3;
const ALTERNATIVE_NAMES_OID = "551d11";
/** A URI, such as a SPIFFE id; a DNS name; an e-mail address. */
const TAGS_BY_PREFERENCE = [0x86, 0x82, 0x81];

interface DerElement {
  readonly tag: number;
  readonly content: Buffer;
}

function elementsIn(der: Buffer = Buffer.alloc(0)): DerElement[] {
  const elements: DerElement[] = [];
  for (let rest = der; rest.length > 0; ) {
    const [tag = 0, first = 0] = rest;
    // A length over 127 gives the number of bytes that hold the real one.
    const start = first < 0x80 ? 2 : 2 + first - 0x80;
    const length = first < 0x80 ? first : rest.subarray(2, start).reduce((sum, byte) => sum * 256 + byte, 0);
    elements.push({ tag, content: rest.subarray(start, start + length) });
    rest = rest.subarray(start + length);
  }
  return elements;
}

function sequenceIn(der: Buffer | undefined): DerElement[] {
  return elementsIn(elementsIn(der)[0]?.content);
}

export function alternativeNameIn(certificate: Uint8Array): string | undefined {
  const [signed] = sequenceIn(Buffer.from(certificate));
  const extension = sequenceIn(elementsIn(signed?.content).find(({ tag }) => tag === EXTENSIONS_TAG)?.content)
    .map(({ content }) => elementsIn(content))
    .find(([id]) => id?.content.toString("hex") === ALTERNATIVE_NAMES_OID);
  const names = sequenceIn(extension?.at(-1)?.content);
  return TAGS_BY_PREFERENCE.flatMap((wanted) => names.filter(({ tag }) => tag === wanted))[0]?.content.toString();
}
