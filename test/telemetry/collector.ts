// An OTLP receiver on loopback, for all three of OTLP's encodings.
import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import { buffer } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { cleanUp } from "../support/server.ts";

/** A protobuf message's values, by field number. */
function fieldsOf(bytes: Uint8Array = Buffer.of()) {
  const [reader, fields] = [new BinaryReader(bytes), [] as unknown[][]];
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    const read = { [WireType.Varint]: "uint64", [WireType.Bit64]: "fixed64", [WireType.Bit32]: "fixed32" }[type];
    fields[number] = [...(fields[number] ?? []), read ? Number(reader[read]()) : Buffer.from(reader.bytes())];
  }
  return (number: number) => (fields[number] ?? []) as never[];
}

const attributesOf = (pairs: Uint8Array[]) =>
  Object.fromEntries(
    pairs.map(fieldsOf).map((pair) => {
      const value = fieldsOf(pair(2)[0]);
      return [String(pair(1)[0]), value(1)[0]?.toString() ?? value(3)[0] ?? value(2)[0]];
    }),
  );

function spansInProtobuf(bytes: Uint8Array) {
  return fieldsOf(bytes)(1)
    .map(fieldsOf)
    .flatMap((resource) =>
      resource(2)
        .flatMap((scope) => fieldsOf(scope)(2))
        .map(fieldsOf)
        .map((span) => ({
          service: attributesOf(fieldsOf(resource(1)[0])(1))["service.name"],
          traceId: span(1)[0].toString("hex"),
          parentSpanId: span(4)[0].toString("hex"),
          name: String(span(5)[0]),
          ms: (span(8)[0] - span(7)[0]) / 1e6,
          attributes: attributesOf(span(9)),
        })),
    );
}

const spansInJson = (bytes: Buffer) =>
  JSON.parse(bytes.toString()).resourceSpans.flatMap(({ scopeSpans }) => scopeSpans.flatMap(({ spans }) => spans));

export async function startCollector(t: TestContext, protocol = "http/protobuf") {
  const collector = { spans: [], raw: "", headers: {}, isDead: false, env: {} };
  const take = async (request, response) => {
    const bytes = await buffer(request);
    if (collector.isDead) return;
    collector.raw += bytes.toString("latin1");
    collector.headers = request.headers;
    const isGrpc = protocol === "grpc";
    collector.spans.push(
      ...(protocol === "http/json" ? spansInJson(bytes) : spansInProtobuf(bytes.subarray(isGrpc ? 5 : 0))),
    );
    if (isGrpc) {
      response.setHeader("content-type", "application/grpc");
      response.addTrailers({ "grpc-status": "0" });
    }
    response.end(isGrpc ? Buffer.alloc(5) : undefined);
  };
  const server = protocol === "grpc" ? http2.createServer(take) : http.createServer(take);
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(t, () => {
    server.close();
    server.closeAllConnections?.();
  });
  collector.env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
  };
  return collector;
}
