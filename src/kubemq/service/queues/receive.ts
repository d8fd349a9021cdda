// The unary calls that take from a queue.
import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type AckAllQueueMessagesRequest,
  type AckAllQueueMessagesResponseSchema,
  type ReceiveQueueMessagesRequest,
  ReceiveQueueMessagesResponseSchema,
} from "../../../../gen/kubemq_pb.ts";
import type { Lease } from "../../../broker/broker.ts";
import { defer } from "../../../broker/confirmation.ts";
import { purge } from "../../../broker/management/channel-manager.ts";
import type { QueuedMessage } from "../../../broker/message.ts";
import { pause } from "../../../broker/primitives/timers.ts";
import { isPastExpiry } from "../../../broker/queues/disposition.ts";
import { encode, type GrpcFrame } from "../../framing.ts";
import { MAX_RECEIVED_MESSAGES } from "../../protocol.ts";
import type { ServerCall } from "../calls/call.ts";
import type { MethodContext } from "../calls/methods.ts";
import { encodedSizeOf, queueMessageOf } from "../convert.ts";
import { errorFields } from "../errors.ts";
import { checkQueueName, checkRange, waitMsOf } from "../validation.ts";
import { MAX_REPLY_BYTES, QueueReader } from "./reader.ts";

const PEEK_INTERVAL_MS = 100;

export async function receiveQueueMessages(
  request: ReceiveQueueMessagesRequest,
  context: MethodContext,
): Promise<void> {
  const { broker, call, caller } = context;
  const { RequestID, IsPeak, Channel, MaxNumberOfMessages } = request;
  let fields: MessageInitShape<typeof ReceiveQueueMessagesResponseSchema>;
  let leases: Lease[] = [];
  try {
    caller.goesBy(request.ClientID);
    checkQueueName(Channel);
    checkRange(MaxNumberOfMessages, 1, MAX_RECEIVED_MESSAGES, 122);
    const waitMs = waitMsOf(request.WaitTimeSeconds);
    caller.require("read", "queues", Channel);
    const taken = IsPeak ? [] : await new QueueReader(Channel, context).take(MaxNumberOfMessages, waitMs, true);
    leases = taken.map(({ lease }) => lease);
    const messages = IsPeak ? await peek(request, waitMs, context) : taken.map(({ message }) => message);
    const Messages = messages.map((message) => queueMessageOf(message, broker));
    fields = { Messages, MessagesReceived: Messages.length };
  } catch (error) {
    caller.auditRefusal("subscription.error", "queues", Channel, error);
    fields = errorFields(error);
  }
  if (call.stopped && leases.length === 0) return;
  await deliverAndAck(call, encode(ReceiveQueueMessagesResponseSchema, { RequestID, IsPeak, ...fields }), leases);
  call.end();
}

/** Sends a reply in auto-ack mode. Acknowledges its messages if the socket takes it, and otherwise releases them. */
export async function deliverAndAck(call: ServerCall, reply: GrpcFrame, leases: readonly Lease[]): Promise<void> {
  const { traffic } = call.peer;
  traffic.countOut(leases.length);
  const delivered = await call.writer.deliver(reply);
  if (delivered) traffic.countSettled(leases.length);
  await Promise.all(new Set(leases.map((lease) => (delivered ? lease.ack() : lease.release()))));
}

/** Purges the queue once. KubeMQ, unlike this, goes on discarding new messages for the whole wait. */
export async function ackAllQueueMessages(
  { RequestID, ClientID, Channel, WaitTimeSeconds }: AckAllQueueMessagesRequest,
  { broker, caller }: MethodContext,
): Promise<MessageInitShape<typeof AckAllQueueMessagesResponseSchema>> {
  try {
    caller.goesBy(ClientID);
    checkQueueName(Channel);
    waitMsOf(WaitTimeSeconds);
    // Only a caller that may also read the messages may destroy them.
    for (const action of ["write", "read"] as const) caller.require(action, "queues", Channel);
    return { RequestID, AffectedMessages: BigInt(await purge(broker.channels, "queues", Channel)) };
  } catch (error) {
    return { RequestID, ...errorFields(error) };
  }
}

/** Browses instead of subscribing, so that a peek never keeps a message from a consumer. */
async function peek(
  request: ReceiveQueueMessagesRequest,
  waitMs: number,
  { broker, call, clock }: MethodContext,
): Promise<QueuedMessage[]> {
  const query = { after: 0, limit: request.MaxNumberOfMessages, maxBytes: MAX_REPLY_BYTES };
  const deadline = clock.elapsed() + waitMs;
  while (!call.stopped) {
    const found = (await broker.channels.browse("queues", request.Channel, query)) as QueuedMessage[];
    const unexpired = found.filter(({ policy }) => !isPastExpiry(policy, clock.now()));
    let bytes = 0;
    const fitting = unexpired.filter((message, index) => {
      bytes += encodedSizeOf(message);
      return index === 0 || bytes <= MAX_REPLY_BYTES;
    });
    if (fitting.length > 0 || clock.elapsed() >= deadline) return fitting;
    query.after = found.at(-1)?.sequence ?? query.after;
    if (found.length > 0) continue;
    const stopped = defer();
    const forget = call.onStop(stopped.resolve);
    await pause(clock, PEEK_INTERVAL_MS, stopped.promise);
    forget();
  }
  return [];
}
