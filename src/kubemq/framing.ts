// A gRPC stream is a run of frames: a compression flag, a 4-byte length, then one protobuf message.
import {
  create,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { Code, ConnectError } from "@connectrpc/connect";

const PREFIX_BYTES = 5;
/** Two bytes on the wire can become an object in memory, so size alone does not bound a decoded message. */
const MAX_VALUES = 1_000_000;
const VALUES_PER_OBJECT = 8;

/** Cuts a stream's bytes into messages. A declared length reserves no memory, and a message is copied at most once. */
export class GrpcFrameReader {
  /** Received, and not yet returned by `next`. */
  bufferedBytes = 0;
  readonly #maxBytes: number;
  #chunks: Buffer[] = [];
  #declared: number | undefined;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  get isMidMessage(): boolean {
    return this.bufferedBytes > 0 || this.#declared !== undefined;
  }

  get pieces(): number {
    return this.#chunks.length;
  }

  push(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.bufferedBytes += chunk.length;
  }

  next(): Uint8Array | undefined {
    if (this.#declared === undefined) {
      if (this.bufferedBytes < PREFIX_BYTES) return undefined;
      this.#declared = this.#lengthOf(this.#take(PREFIX_BYTES));
    }
    if (this.bufferedBytes < this.#declared) return undefined;
    const message = this.#take(this.#declared);
    this.#declared = undefined;
    return message;
  }

  clear(): void {
    this.#chunks = [];
    this.bufferedBytes = 0;
  }

  #lengthOf(prefix: Buffer): number {
    if (prefix[0] !== 0) throw new ConnectError("compressed messages are not supported", Code.Unimplemented);
    const length = prefix.readUInt32BE(1);
    if (length <= this.#maxBytes) return length;
    throw new ConnectError(
      `a message of ${length} bytes is larger than the limit of ${this.#maxBytes}`,
      Code.ResourceExhausted,
    );
  }

  #take(length: number): Buffer {
    this.bufferedBytes -= length;
    const first = this.#chunks[0];
    if (first && first.length > length) {
      this.#chunks[0] = first.subarray(length);
      return first.subarray(0, length);
    }
    let count = 0;
    let covered = 0;
    while (covered < length) covered += (this.#chunks[count++] as Buffer).length;
    const parts = this.#chunks.splice(0, count);
    if (covered > length) this.#chunks.unshift((parts.at(-1) as Buffer).subarray(length - covered));
    return count === 1 ? (first as Buffer) : Buffer.concat(parts, length);
  }
}

export function decode<Schema extends DescMessage>(schema: Schema, bytes: Uint8Array): MessageShape<Schema> {
  try {
    if (bytes.length * VALUES_PER_OBJECT <= 2 * MAX_VALUES || countValues(schema, bytes) <= MAX_VALUES) {
      return fromBinary(schema, bytes, { readUnknownFields: false });
    }
  } catch (error) {
    throw invalid(`not a valid ${schema.typeName} message: ${(error as Error).message}`);
  }
  throw new ConnectError(
    `a ${schema.typeName} message has too many fields: send smaller batches`,
    Code.ResourceExhausted,
  );
}

/** The pieces of one frame. They stay apart so that a large message is not copied just to put a prefix on it. */
export type GrpcFrame = readonly [prefix: Uint8Array, message: Uint8Array];

export function encode<Schema extends DescMessage>(schema: Schema, fields: MessageInitShape<Schema>): GrpcFrame {
  const message = toBinary(schema, create(schema, fields));
  const prefix = Buffer.allocUnsafe(PREFIX_BYTES);
  prefix[0] = 0;
  prefix.writeUInt32BE(message.length, 1);
  return [prefix, message];
}

function countValues(schema: DescMessage, bytes: Uint8Array): number {
  const reader = new BinaryReader(bytes);
  let count = 0;
  while (reader.pos < reader.len && count++ <= MAX_VALUES) {
    const [number, wireType] = reader.tag();
    const field = schema.fields.find((each) => each.number === number);
    // The decoder goes by the schema and ignores the wire type, so a wrong one could hide fields from this count.
    if (field && wireType !== WireType.LengthDelimited && (field.message || wireType !== WireType.Varint)) {
      throw new Error(`field ${number} has the wrong wire type`);
    }
    if (field?.message) count += VALUES_PER_OBJECT + countValues(field.message, reader.bytes());
    else if (field?.fieldKind === "list") count += reader.skip(wireType, number).length;
    else reader.skip(wireType, number);
  }
  return count;
}

/** For bad input that KubeMQ has no number for. */
export function invalid(problem: string): ConnectError {
  return new ConnectError(problem, Code.InvalidArgument);
}
