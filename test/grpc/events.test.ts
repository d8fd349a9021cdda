import assert from "node:assert/strict";
import { test } from "node:test";
import { Subscribe_EventsStoreType as Start, Subscribe_SubscribeType as Type } from "../../gen/kubemq_pb.ts";
import { VERSION } from "../../src/server/version.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { bytes, ClientID, startGrpc, text } from "./harness.ts";

test("Ping gives the version, the start and the uptime in seconds", async (t) => {
  const clock = new FakeClock(1_700_000_000_000);
  const { grpc } = await startGrpc(t, {}, { clock });
  clock.advance(5000);
  const ping = await grpc.ping({});
  assert.deepEqual(
    [ping.Version, ping.ServerStartTime, ping.ServerUpTimeSeconds],
    [`2.4.0-stompgate-${VERSION}`, 1_700_000_000n, 5n],
  );
  assert.notEqual(ping.Host, "");
});

test("an event reaches every matching subscriber under its own channel and id", async (t) => {
  const { grpc } = await startGrpc(t);
  const subscribers = await Promise.all(
    ["a.b", "a.*", ">"].map((Channel) => grpc.events({ SubscribeTypeData: Type.Events, Channel })),
  );
  const named = await grpc.sendEvent({ ClientID, EventID: "mine", Channel: "a.b", Body: bytes("one") });
  const unnamed = await grpc.sendEvent({ ClientID, Channel: "a.b", Body: bytes("two") });
  assert.deepEqual([named.EventID, named.Sent, unnamed.Sent], ["mine", true, true]);
  assert.notEqual(unnamed.EventID, "");
  for (const subscriber of subscribers) {
    const received = (await subscriber.take(2)).map((event) => [
      event.EventID,
      event.Channel,
      text(event),
      event.Sequence,
    ]);
    assert.deepEqual(received, [
      ["mine", "a.b", "one", 0n],
      [unnamed.EventID, "a.b", "two", 0n],
    ]);
  }
});

test("a group shares events and stored events, one copy each", async (t) => {
  const { grpc } = await startGrpc(t);
  for (const Store of [false, true]) {
    const kind = Store
      ? { SubscribeTypeData: Type.EventsStore, EventsStoreTypeData: Start.StartNewOnly }
      : { SubscribeTypeData: Type.Events };
    const shares: string[][] = [[], []];
    for (const share of shares) {
      const member = await grpc.events({ ...kind, Channel: "work", Group: "g" });
      (async () => {
        for (;;) share.push(text(await member.next()));
      })().catch(() => {});
    }
    const sent = Array.from({ length: 30 }, (_, index) => String(100 + index));
    for (const body of sent) await grpc.sendEvent({ ClientID, Channel: "work", Body: bytes(body), Store });
    await eventually(() => shares.flat().length >= sent.length);
    assert.deepEqual(shares.flat().sort(), sent);
    assert.ok(shares.every((share) => share.length > 0));
  }
});

test("the event stream answers store events and refusals only, and ends after a half-close", async (t) => {
  const { grpc } = await startGrpc(t);
  const subscriber = await grpc.events({ SubscribeTypeData: Type.Events, Channel: "a" });
  const stream = grpc.eventsStream();
  stream.send({ ClientID, EventID: "plain", Channel: "a" });
  stream.send({ ClientID, EventID: "bad", Channel: "a b" });
  stream.send({ ClientID, EventID: "after", Channel: "a" });
  stream.send({ ClientID, EventID: "stored", Channel: "a", Store: true });
  stream.halfClose();
  const results = (await stream.take(2)).map((result) => [result.EventID, result.Sent, result.Error.slice(0, 9)]);
  assert.deepEqual(results, [
    ["bad", false, "Error 108"],
    ["stored", true, ""],
  ]);
  await stream.ended();
  assert.deepEqual(
    (await subscriber.take(2)).map((event) => event.EventID),
    ["plain", "after"],
  );
});

test("each start position counts, however often one ClientID is used", async (t) => {
  const start = 1_700_000_000_000;
  const clock = new FakeClock(start);
  const { grpc } = await startGrpc(t, {}, { clock });
  const store = () => grpc.sendEvent({ ClientID, Channel: "log", Body: bytes("x"), Store: true });
  for (let count = 0; count < 3; count++) {
    await store();
    clock.advance(10_000);
  }
  const second = BigInt(start + 10_000);
  const cases: [Start, bigint, firstSequence: bigint][] = [
    [Start.StartNewOnly, 0n, 4n],
    [Start.StartFromFirst, 0n, 1n],
    [Start.StartFromLast, 0n, 3n],
    [Start.StartAtSequence, 2n, 2n],
    [Start.StartAtSequence, 2n ** 62n, 4n],
    [Start.StartAtTime, second * 1_000_000n, 2n],
    [Start.StartAtTime, second, 2n],
    [Start.StartAtTime, second / 1000n, 2n],
    [Start.StartAtTimeDelta, 15n, 3n],
    [Start.StartAtTimeDelta, 2n ** 62n, 1n],
  ];
  const subscribers = await Promise.all(
    cases.map(([EventsStoreTypeData, EventsStoreTypeValue]) =>
      grpc.events({ SubscribeTypeData: Type.EventsStore, Channel: "log", EventsStoreTypeData, EventsStoreTypeValue }),
    ),
  );
  await store();
  const firsts = await Promise.all(subscribers.map((subscriber) => subscriber.next()));
  assert.deepEqual(
    firsts.map((event) => event.Sequence),
    cases.map((each) => each[2]),
  );
  assert.equal(firsts[3].Timestamp, second * 1_000_000n);
});

test("cancelling a subscription ends it in the broker", async (t) => {
  const { server, grpc } = await startGrpc(t);
  const consumers = async () =>
    (await server.broker.channels.list({ name: "a", offset: 0, limit: 1 })).channels[0]?.consumers ?? 0;
  const subscriber = await grpc.events({ SubscribeTypeData: Type.Events, Channel: "a" });
  assert.equal(await consumers(), 1);
  subscriber.cancel();
  await eventually(async () => (await consumers()) === 0 && server.budget.bytes === 0);
});

test("on a busy server, a stream's later events do not overtake one that has many subscribers", async (t) => {
  const { server, grpc } = await startGrpc(t);
  const follow = (Channel: string) => grpc.events({ SubscribeTypeData: Type.Events, Channel });
  await Promise.all(Array.from({ length: 20 }, () => follow("news.wide")));
  const [witness, stream] = [await follow("news.*"), grpc.eventsStream()];
  await stream.opened;
  // Every turn counts as spent, so the broker puts each wide event off.
  const { scheduler } = server;
  Object.defineProperty(scheduler, "isBusy", { value: true });
  const inTurn = scheduler.inTurn.bind(scheduler);
  let putOff = 0;
  scheduler.inTurn = (work) => {
    putOff++;
    return inTurn(work);
  };
  const names = ["wide", "narrow", "wide", "wide", "narrow", "narrow"];
  for (const [index, name] of names.entries())
    stream.send({ ClientID, Channel: `news.${name}`, Body: bytes(String(index)) });
  assert.deepEqual((await witness.take(names.length)).map(text), ["0", "1", "2", "3", "4", "5"]);
  assert.ok(putOff > 0);
});
