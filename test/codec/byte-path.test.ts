import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import fc from "fast-check";
import { Tags } from "../../src/broker/tags.ts";
import { FrameDecoder } from "../../src/codec/decoder.ts";
import { MessageEncoder } from "../../src/codec/message-encoder.ts";
import { TextTable } from "../../src/codec/parser/text-table.ts";
import { Vocabulary } from "../../src/codec/parser/vocabulary.ts";
import { storeEvent } from "../broker/support.ts";
import { MemorySocket } from "../faults/memory-socket.ts";
import { startTestServer } from "../support/server.ts";
import { asBytes, decode, type Pair, passOn, RESERVED, VERSIONS, type Version, withEscapes } from "./reference.ts";

const version = fc.constantFrom(...VERSIONS);
const lineEnd = fc.constantFrom("\n", "\n", "\n", "\r\n");
const cuts = fc.array(fc.nat(), { maxLength: 6 });
/** The characters with a meaning, and their neighbours, which a test of four bytes at once could take for them. */
const CHARACTERS = [..."::\\\\\r\n\t\x01\x0e 9;[]\x7fcnré😀\uFEFF\u2028"];
const text = fc.oneof(
  { weight: 2, arbitrary: fc.stringMatching(/^[a-c]{0,9}$/) },
  fc.string({ unit: fc.constantFrom(...CHARACTERS, "a", "plain"), maxLength: 6 }),
);
const name = fc.oneof(
  { weight: 3, arbitrary: text.filter(Boolean) },
  fc.constantFrom("a", "\r", "ack", "acks", "redelivered", "kubemq-metadata", "destination", "id", "x-a", "__proto__"),
);

function piecesOf(bytes: string, at: number[]) {
  const edges = [0, ...at.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  return edges.slice(1).map((end, index) => new Uint8Array(Buffer.from(bytes.slice(edges[index], end), "latin1")));
}

test("any bytes, split anywhere, decode as the reference does", () => {
  const header = fc.tuple(name, text, lineEnd).map(([key, value, end]) => asBytes(`${key}:${value}${end}`));
  const oddity = fc.constantFrom(
    ...["content-length:2\n", "content-length:02\n", "content-length:\n", "content-length:41\n", "content-length:2 \n"],
    ...["a:\xc3\n", "a:\xed\xa0\x80\n", "\xff:a\n", "a:\0\n", "a\\\\:\\c\\n\n", "a:\\r\n", `long:${"x".repeat(50)}\n`],
  );
  const frame = fc
    .tuple(
      fc.constantFrom("SEND", "SEND", "SEND", "ACK", "\r\nSEND", "SEN", "SEND\r", "SEND:"),
      lineEnd,
      fc.array(fc.oneof({ weight: 5, arbitrary: header }, oddity), { maxLength: 6 }).map((lines) => lines.join("")),
      lineEnd,
      fc.constantFrom("\0", "\0", "xy\0", "\0\n\0", "xy", `${"z".repeat(41)}\0`),
    )
    .map((parts) => parts.join(""));
  const limits = { maxHeaders: 4, maxHeadBytes: 80, maxBodyBytes: 40 };
  const outcomes = new Set<string | undefined>();
  fc.assert(
    fc.property(fc.array(frame, { maxLength: 3 }), version, cuts, (frames, version, at) => {
      const decoder = new FrameDecoder({ version, ...limits });
      const decoded = piecesOf(frames.join(""), at)
        .flatMap((piece) => decoder.push(piece))
        .map(({ command, headers, body }) => ({
          command,
          headers: [...headers],
          body: Buffer.from(body).toString("latin1"),
        }));
      const expected = decode(frames.join(""), version, limits);
      assert.deepEqual([decoded, decoder.failure?.refusal], [expected.frames, expected.refusal]);
      if (decoded.length > 0) outcomes.add(expected.refusal);
    }),
    { seed: 3, numRuns: 3000 },
  );
  assert.equal(outcomes.size, 3, "good frames were followed by each kind of ending");
});

/** A server with a subscriber of each version to each destination. */
async function startListening(t: TestContext, destinations: string[]) {
  const server = await startTestServer(t, { port: "off" });
  const connect = async (version: Version) => {
    const socket = new MemorySocket(server);
    await socket.client.handshake({ "accept-version": version });
    return socket;
  };
  const subscribers = await Promise.all(VERSIONS.map(connect));
  for (const { client } of subscribers) for (const id of destinations) await client.subscribe(id, { id });
  const expectEverywhere = (destination: string, metadata: string, headers: Pair[], body: string) => {
    const tags = headers.filter(([key]) => !RESERVED.includes(key));
    const omittedBefore = server.monitor.counters.omittedTags;
    return async () => {
      let omittedInAll = 0;
      for (const [index, { client }] of subscribers.entries()) {
        const { lines, omitted } = passOn(metadata ? [["kubemq-metadata", metadata], ...tags] : tags, VERSIONS[index]);
        const message = await client.message();
        assert.deepEqual(
          [message.lines.slice(2).filter((line) => !/^kubemq-(sequence|timestamp):\d+$/.test(line)), message.text],
          [[`destination:${destination}`, `content-length:${body.length}`, ...lines], body],
        );
        omittedInAll += omitted;
      }
      assert.equal(server.monitor.counters.omittedTags - omittedBefore, omittedInAll);
    };
  };
  return { server, connect, expectEverywhere };
}

test("a SEND of any version, split anywhere, reaches every version as the reference says", async (t) => {
  const destinations = ["/topic/a", "/topic/b/c", "/topic-store/a"];
  const { connect, expectEverywhere } = await startListening(t, destinations);
  const senders = await Promise.all(VERSIONS.map(connect));
  const header = fc.record({ name, value: text, lineEnd, lazily: fc.boolean() });
  const sending = fc.record({
    from: version,
    destination: fc.constantFrom(...destinations),
    headers: fc.array(header, { maxLength: 8 }),
    places: fc.tuple(fc.nat(8), fc.nat(8)),
    body: fc.string({ unit: fc.constantFrom("x", "\n", "\0"), maxLength: 12 }),
    cuts,
  });
  await fc.assert(
    fc.asyncProperty(sending, async ({ from, destination, headers, places, body, cuts }) => {
      const lines = headers.map(({ name, value, lineEnd, lazily }) => {
        // Many clients leave a value's colons, and any CR, as they are.
        const written = (text: string) => withEscapes(text, from).replaceAll("\n", "");
        const lazy = (text: string) => text.replace(/\\./g, (each) => ({ "\\r": "\r" })[each] ?? each);
        const line = `${written(name).replace(/^:?/, "") || "a"}:${written(value)}`;
        const colons = line.replace(/(?<=:.*)\\./gs, (each) => (each === "\\c" ? ":" : each));
        return (lazily ? lazy(colons) : line) + lineEnd;
      });
      lines.splice(places[0], 0, `content-length:${body.length}\n`);
      lines.splice(places[1], 0, `destination:${destination}\n`);
      const bytes = asBytes(`SEND\n${lines.join("")}\n${body}\0`);
      const [sent] = decode(bytes, from, {}).frames;
      const given = new Map(sent?.headers);
      fc.pre(given.get("destination") === destination);
      const check = expectEverywhere(destination, given.get("kubemq-metadata") ?? "", sent.headers, body);
      for (const piece of piecesOf(bytes, cuts)) senders[VERSIONS.indexOf(from)].write(piece);
      await check();
    }),
    { seed: 4, numRuns: 600 },
  );
});

test("any tags from elsewhere are kept whole, and reach every version as the reference says", async (t) => {
  const { server, expectEverywhere } = await startListening(t, ["/topic-store/a"]);
  const anyText = fc.oneof({ weight: 5, arbitrary: text }, fc.constant("a\0b"));
  const pairs = fc.uniqueArray(fc.tuple(fc.oneof(name, anyText), anyText), { selector: ([key]) => key, maxLength: 6 });
  let after = 0;
  await fc.assert(
    fc.asyncProperty(pairs, anyText, async (headers, metadata) => {
      const check = expectEverywhere("/topic-store/a", metadata, headers, "");
      await storeEvent(server.broker, { channel: "a", metadata, tags: Tags.of(headers), body: new Uint8Array() });
      await check();
      const [kept] = await server.broker.channels.browse("store", "a", { after: after++, limit: 1, maxBytes: 1 });
      assert.deepEqual([[...kept.tags], kept.metadata], [headers, metadata]);
      for (const [key, value] of headers) assert.equal(kept.tags.get(key), value);
      assert.equal(kept.tags.get("absent"), undefined);
    }),
    { seed: 5, numRuns: 200 },
  );
});

test("a message's number is written in full at every size", () => {
  const form = { subscription: undefined, idPrefix: "p-", withAck: true, destination: "/d" };
  const encoder = new MessageEncoder({ version: "1.2", vocabulary: new Vocabulary([]), noteOmitted() {} }, form);
  const lines = Tags.of([]);
  for (const number of [1, 9, 10, 99, 100, 999_999_999, 1e9, 2 ** 31 - 1, 2 ** 31, Number.MAX_SAFE_INTEGER]) {
    const target = Buffer.alloc(encoder.maxHeadBytes("", [], lines));
    assert.equal(
      target.toString("latin1", 0, encoder.writeHead(number, "", [], lines, number - 1, target, 0)),
      `MESSAGE\nmessage-id:p-${number}\nack:p-${number}\ndestination:/d\ncontent-length:${number - 1}\n\n`,
    );
  }
});

/** Looks a text up as the server does, within a longer read. Returns whether it was known. */
function visit(table: TextTable<string>, text: string, version: Version = "1.2"): boolean {
  const bytes = new TextEncoder().encode(`a:${text}\n`);
  const found = table.get(bytes, 2, bytes.length - 1, version);
  if (found === undefined) table.add(bytes, 2, bytes.length - 1, version, version + text);
  else assert.equal(found, version + text);
  return found !== undefined;
}

test("a table of texts never answers for another text or version", () => {
  const visits = fc.array(fc.tuple(fc.stringMatching(/^[ab]{0,5}$/), fc.constantFrom("1.0", "1.2")), { size: "large" });
  fc.assert(
    fc.property(visits, (list) => {
      const [small, roomy] = [new TextTable<string>(4), new TextTable<string>(128)];
      const seen = new Set<string>();
      for (const [text, version] of list) {
        visit(small, text, version);
        assert.equal(visit(roomy, text, version), seen.has(version + text));
        seen.add(version + text);
      }
    }),
    { seed: 6 },
  );
});

test("a full table of texts keeps its bounds, still serves a share, and in time takes new texts", () => {
  const knownOf = (table: TextTable<string>, count: number, prefix: string) =>
    Array.from({ length: count }, (_, index) => visit(table, prefix + index)).filter(Boolean).length;
  const table = new TextTable<string>(64);
  assert.deepEqual([knownOf(table, 100, "/topic/"), knownOf(table, 100, "/topic/")], [0, 64]);
  const rounds = Array.from({ length: 12 }, () => knownOf(table, 50, "/queue/"));
  assert.deepEqual([rounds[0], rounds.at(-1)], [0, 50]);
  const ofLongTexts = new TextTable<string>(64);
  assert.deepEqual([knownOf(ofLongTexts, 9, "x".repeat(1000)), knownOf(ofLongTexts, 9, "x".repeat(1000))], [0, 4]);
});
