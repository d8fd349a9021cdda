// Connect's gRPC transport passes each streamed message through a dozen async generators, and waits for the socket after
// each one that it writes. That cost more than all our own work on an event, so streams are framed here instead.
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { fromBinary } from "@bufbuild/protobuf";
import { ConnectError, type Transport } from "@connectrpc/connect";
import { createMethodUrl, type UniversalClientFn } from "@connectrpc/connect/protocol";
import { createTransport, requestHeader, validateResponse, validateTrailer } from "@connectrpc/connect/protocol-grpc";
import { defer } from "../../../broker/confirmation.ts";
import { encode, GrpcFrameReader } from "../../framing.ts";
import { withoutForgedUser } from "../wire.ts";
import type { KubemqEndpoint } from "./endpoint.ts";

/** KubeMQ adds fields to a message that it delivers, so a reply may be this much over the limit for sending. */
const REPLY_MARGIN_BYTES = 1024 * 1024;

/** Only a stream's signal can end it early, and there is no backpressure on the stream's requests. */
export function kubemqTransport(
  httpClient: UniversalClientFn,
  { origin, maxMessageBytes, stampUser }: KubemqEndpoint,
): Transport {
  const readMaxBytes = maxMessageBytes + REPLY_MARGIN_BYTES;
  return {
    unary: createTransport({
      httpClient,
      baseUrl: origin,
      useBinaryFormat: true,
      interceptors: [
        (next) => async (request) => {
          const response = await next(request);
          withoutForgedUser(response.message, stampUser);
          return response;
        },
      ],
      acceptCompression: [],
      sendCompression: null,
      compressMinBytes: Number.POSITIVE_INFINITY,
      readMaxBytes,
      writeMaxBytes: maxMessageBytes,
    }).unary,

    async stream(method, signal, timeoutMs, headers, requests) {
      const { status, header, trailer, body } = await httpClient({
        url: createMethodUrl(origin, method),
        method: "POST",
        header: requestHeader(true, timeoutMs, headers),
        signal,
        body: writeFrames(method.input, requests),
      });
      const { foundStatus, headerError } = validateResponse(status, header);
      if (headerError) throw headerError;
      const message = readFrames(
        method.output,
        body,
        readMaxBytes,
        stampUser,
        () => foundStatus || validateTrailer(trailer, header),
      );
      return { stream: true, service: method.parent, method, header, trailer, message };
    },
  };
}

/** Encodes requests, and joins those of one turn of the event loop into one write. */
async function* writeFrames<Schema extends DescMessage>(
  schema: Schema,
  requests: AsyncIterable<MessageInitShape<Schema>>,
): AsyncIterable<Uint8Array> {
  const pieces: Uint8Array[] = [];
  let due = defer();
  let ended = false;
  const batching = (async () => {
    try {
      for await (const request of requests) {
        if (pieces.length === 0) setImmediate(() => due.resolve());
        pieces.push(...encode(schema, request));
      }
    } finally {
      ended = true;
      due.resolve();
    }
  })();
  batching.catch(() => {});
  while (!ended || pieces.length > 0) {
    if (!ended) await due.promise;
    due = defer();
    if (pieces.length > 0) yield Buffer.concat(pieces.splice(0));
  }
  await batching;
}

async function* readFrames<Schema extends DescMessage>(
  schema: Schema,
  body: AsyncIterable<Uint8Array>,
  maxBytes: number,
  stampUser: boolean,
  checkStatus: () => void,
): AsyncIterable<MessageShape<Schema>> {
  const reader = new GrpcFrameReader(maxBytes);
  for await (const chunk of body) {
    reader.push(Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length));
    for (let frame = reader.next(); frame; frame = reader.next())
      yield withoutForgedUser(fromBinary(schema, frame), stampUser);
  }
  checkStatus();
  if (reader.isMidMessage) throw new ConnectError("the stream ended in the middle of a message");
}
