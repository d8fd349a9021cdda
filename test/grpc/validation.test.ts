import assert from "node:assert/strict";
import { test } from "node:test";
import { Code } from "@connectrpc/connect";
import { Subscribe_EventsStoreType as Start, Subscribe_SubscribeType as Type } from "../../gen/kubemq_pb.ts";
import { ClientID, refused, startGrpc } from "./harness.ts";

const good = { ClientID, Channel: "a" };
const NAMES = [
  [{ ClientID: "" }, 101],
  [{ Channel: "" }, 102],
  [{ Channel: "a *." }, 119],
  [{ Channel: "a *" }, 108],
  [{ Channel: "a\r\nb" }, 108],
];
const WILDCARDS = [
  [{ Channel: "a.*" }, 107],
  [{ Channel: "a.>" }, 107],
];
const QUEUE_NAMES = [
  [{ ClientID: "" }, 101],
  ...["", "a.", "a b", "a.*", "a:b", "a..b", "a".repeat(1025)].map((Channel) => [{ Channel }, 120]),
];

test("bad events, requests and subscriptions get KubeMQ's numbers, in its order", async (t) => {
  const { grpc } = await startGrpc(t);
  const badStart = (EventsStoreTypeData: Start) => ({ EventsStoreTypeData, EventsStoreTypeValue: -1n });
  const calls = [
    [grpc.sendEvent, {}, [...NAMES, ...WILDCARDS]],
    [
      grpc.sendRequest,
      { RequestTypeData: 2, Timeout: 1 },
      [
        [{ RequestTypeData: 0, ClientID: "" }, 206],
        ...NAMES,
        ...WILDCARDS,
        [{ Timeout: 0 }, 109],
        [{ CacheKey: "k" }, 116],
      ],
    ],
    [
      grpc.sendResponse,
      { ReplyChannel: "r", RequestID: "1" },
      [NAMES[0], [{ ReplyChannel: "" }, 102], [{ ReplyChannel: ">" }, 107], [{ RequestID: "" }, 117]],
    ],
    [
      grpc.events,
      { SubscribeTypeData: Type.Events },
      [[{ SubscribeTypeData: Type.Queries }, 207], ...NAMES, [badStart(Start.StartNewOnly), 118]],
    ],
    [
      grpc.events,
      { SubscribeTypeData: Type.EventsStore },
      [
        ...NAMES,
        ...WILDCARDS,
        [{}, 111],
        [badStart(Start.StartAtSequence), 112],
        [badStart(Start.StartAtTime), 113],
        [badStart(Start.StartAtTimeDelta), 114],
      ],
    ],
    [grpc.requests, { SubscribeTypeData: Type.Commands }, [[{ SubscribeTypeData: Type.Events }, 207], ...NAMES]],
  ];
  for (const [call, base, cases] of calls) {
    for (const [change, number] of cases) await refused(call({ ...good, ...base, ...change }), Code.Internal, number);
  }
});

test("bad queue calls get KubeMQ's numbers in the reply", async (t) => {
  const { grpc } = await startGrpc(t);
  const policies = [
    [{ ExpirationSeconds: 43_201 }, 133],
    [{ ExpirationSeconds: -1 }, 133],
    [{ MaxReceiveCount: 1025 }, 134],
    [{ DelaySeconds: 43_201 }, 135],
    [{ MaxReceiveQueue: "a.>" }, 120],
  ];
  const calls = [
    [grpc.sendQueueMessage, {}, policies.map(([Policy, number]) => [{ Policy }, number])],
    [
      grpc.receiveQueueMessages,
      { MaxNumberOfMessages: 1 },
      [
        [{ MaxNumberOfMessages: 0 }, 122],
        [{ MaxNumberOfMessages: 1025 }, 122],
        [{ WaitTimeSeconds: 3601 }, 136],
      ],
    ],
    [grpc.ackAllQueueMessages, {}, [[{ WaitTimeSeconds: -1 }, 136]]],
    [grpc.downstream().ask, { RequestTypeData: 1 }, []],
    [
      (request) => grpc.single().ask(request),
      { StreamRequestTypeData: 1 },
      [
        [{ VisibilitySeconds: -1 }, 127],
        [{ WaitTimeSeconds: -1 }, 136],
        [{ StreamRequestTypeData: 2 }, 124],
      ],
    ],
  ];
  for (const [call, base, cases] of calls) {
    for (const [change, number] of [...QUEUE_NAMES, ...cases]) {
      const reply = await call({ ...good, ...base, ...change });
      assert.deepEqual([reply.IsError, reply.Error.slice(0, 10)], [true, `Error ${number}:`]);
    }
  }
  await refused(grpc.sendQueueMessagesBatch({}), Code.Unknown, /^empty messages batch$/);
});

test("names that KubeMQ would lose messages on, and bodies over the limit, are refused with the cause", async (t) => {
  const { server, grpc } = await startGrpc(t, { maxBodySize: 10 });
  for (const [Channel, problem] of [
    ["a;b", /";"/],
    ["a\0", /control character/],
    [".a", /empty segment/],
    ["a".repeat(1025), /longer than 1024/],
  ] as const) {
    await refused(grpc.sendEvent({ ClientID, Channel, Store: true }), Code.InvalidArgument, problem);
  }
  await refused(
    grpc.events({ SubscribeTypeData: Type.Events, Channel: ">.a" }),
    Code.InvalidArgument,
    /whole last segment/,
  );
  assert.ok((await grpc.sendEvent({ ...good, Body: new Uint8Array(10) })).Sent);
  await refused(
    grpc.sendEvent({ ...good, Body: new Uint8Array(11) }),
    Code.ResourceExhausted,
    /11 bytes .* limit of 10$/,
  );
  assert.match((await grpc.sendQueueMessage({ ...good, Body: new Uint8Array(11) })).Error, /limit of 10$/);
  assert.deepEqual(
    [server.monitor.auditTrail.total("publish.error"), server.monitor.auditTrail.total("subscription.error")],
    [6, 1],
  );
});
