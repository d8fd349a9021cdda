// The status as it is on the wire. grpc-js leaves needless escapes such as %3A in the text.
import assert from "node:assert/strict";
import type { IncomingHttpHeaders } from "node:http2";
import { test } from "node:test";
import { create, toBinary } from "@bufbuild/protobuf";
import { EventSchema, RequestSchema } from "../../gen/kubemq_pb.ts";
import { BrokerError } from "../../src/broker/errors.ts";
import { ClientID, framed, rawConnection, startGrpc } from "./harness.ts";

const query = framed(
  toBinary(RequestSchema, create(RequestSchema, { RequestTypeData: 2, ClientID, Channel: "ask", Timeout: 1 })),
);

async function rawMessage({ call }: Awaited<ReturnType<typeof rawConnection>>, method: string, request: Uint8Array) {
  const { stream } = call(method);
  stream.resume().end(request);
  return new Promise((resolve) => {
    const read = (fields: IncomingHttpHeaders) => fields["grpc-status"] && resolve(fields["grpc-message"]);
    stream.on("response", read).on("trailers", read).on("close", resolve);
  });
}

test("KubeMQ's error texts travel unescaped, in headers and in trailers", async (t) => {
  const connection = await rawConnection(t, (await startGrpc(t)).port);
  assert.equal(await rawMessage(connection, "SendRequest", query), "Error 301: timeout for request message");
  assert.equal(
    await rawMessage(
      connection,
      "SendEvent",
      framed(toBinary(EventSchema, create(EventSchema, { ClientID, Channel: "a." }))),
    ),
    "Error 119: invalid channel value, cannot end with `.`",
  );
  assert.match(
    String(await rawMessage(connection, "SendEventsStream", framed(Uint8Array.of(255)))),
    /^not a valid kubemq/,
  );
});

test("a status escapes what a header cannot hold, and nothing else", async (t) => {
  const { server, port } = await startGrpc(t);
  const connection = await rawConnection(t, port);
  for (const [text, sent] of [
    ['"a/b": {c}, [d] #$&+;=?@^|~', '"a/b": {c}, [d] #$&+;=?@^|~'],
    ["100% of %41", "100%25 of %2541"],
    ["a\r\n\t\0\x7fb", "a%0D%0A%09%00%7Fb"],
    ["é😀", "%C3%A9%F0%9F%98%80"],
    ["half \ud83d a pair", "half %EF%BF%BD a pair"],
    ["  both ends  ", "%20 both ends %20"],
  ]) {
    server.broker.request = () => ({ answer: Promise.reject(new BrokerError("invalid", text)), abandon() {} });
    assert.equal(await rawMessage(connection, "SendRequest", query), sent);
  }
});
