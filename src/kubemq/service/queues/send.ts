import type { MessageInitShape } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import {
  type QueueMessage,
  type QueueMessagePolicy,
  type QueueMessagesBatchRequest,
  type QueueMessagesBatchResponseSchema,
  type QueuesUpstreamRequest,
  QueuesUpstreamResponseSchema,
  type SendQueueMessageResultSchema,
} from "../../../../gen/kubemq_pb.ts";
import type { Lease, Send } from "../../../broker/broker.ts";
import type { QueuePolicy } from "../../../broker/message.ts";
import { withOrdering } from "../../../broker/queues/header-names.ts";
import { withExpiry } from "../../../broker/queues/settings.ts";
import { encode } from "../../framing.ts";
import { KUBEMQ_MAX_DELIVERIES, MAX_POLICY_SECONDS } from "../../protocol.ts";
import type { MethodContext, StreamHandler } from "../calls/methods.ts";
import { messageOf, nanosecondsOf } from "../convert.ts";
import { errorFields } from "../errors.ts";
import { checkBody, checkQueueName, checkRange } from "../validation.ts";

type SendResult = MessageInitShape<typeof SendQueueMessageResultSchema>;

/**
 * Hands the message to the broker synchronously, so calls keep their order, and resolves once it is on disk. The lease
 * that it `replaces` is acknowledged atomically with the send. If the send is refused, that lease's message goes back
 * to its queue.
 */
export async function sendQueueMessage(
  sent: QueueMessage,
  context: MethodContext,
  replaces?: Lease,
): Promise<SendResult> {
  const { broker, call, caller, clock, settings } = context;
  const MessageID = sent.MessageID || crypto.randomUUID();
  let unended = replaces;
  try {
    caller.goesBy(sent.ClientID);
    checkQueueName(sent.Channel);
    checkBody(sent.Body, settings.maxBodySize);
    const now = clock.now();
    const queue = broker.queueRules.of(sent.Channel);
    const asked = sent.Policy && policyOfSdk(sent.Policy, now, queue.maxDeliveries);
    caller.require("write", "queues", sent.Channel);
    if (asked?.deadLetterChannel) caller.require("write", "queues", asked.deadLetterChannel);
    const [message, policy] = withOrdering(messageOf(sent, MessageID, caller), queue, withExpiry(asked, queue, clock));
    const send: Send = { pattern: "queues", message, policy };
    // From here on, the broker puts the old message back if the new one is refused.
    unended = undefined;
    await (replaces ? broker.sendTogether([send], [{ lease: replaces, verdict: "ack" }]) : broker.send(send))
      ?.confirmation;
    call.peer.traffic.countIn();
    const [ExpirationAt, DelayedTo] = [nanosecondsOf(policy?.expiresAt), nanosecondsOf(policy?.deliverAt)];
    return { MessageID, SentAt: nanosecondsOf(now), ExpirationAt, DelayedTo };
  } catch (error) {
    await unended?.nack();
    caller.auditRefusal("publish.error", "queues", sent.Channel, error);
    return { MessageID, ...errorFields(error) };
  }
}

export async function sendQueueMessagesBatch(
  { BatchID, Messages }: QueueMessagesBatchRequest,
  context: MethodContext,
): Promise<MessageInitShape<typeof QueueMessagesBatchResponseSchema>> {
  if (Messages.length === 0) throw new ConnectError("empty messages batch", Code.Unknown);
  const Results = await sendAll(Messages, context);
  return { BatchID, Results, HaveErrors: Results.some((result) => result.IsError) };
}

export function queuesUpstream(context: MethodContext): StreamHandler<QueuesUpstreamRequest> {
  return {
    async receive({ RequestID, Messages }) {
      const Results = await sendAll(Messages, context);
      // Some SDKs read only the top-level error, so an error that all the messages share is repeated there.
      const first = Results.length === 0 ? "no messages to send" : Results[0]?.Error;
      const shared = first && Results.every((result) => result.Error === first) ? { IsError: true, Error: first } : {};
      context.call.writer.add(encode(QueuesUpstreamResponseSchema, { RefRequestID: RequestID, Results, ...shared }));
    },
  };
}

function sendAll(messages: QueueMessage[], context: MethodContext): Promise<SendResult[]> {
  return Promise.all(messages.map((message) => sendQueueMessage(message, context)));
}

function policyOfSdk(asked: QueueMessagePolicy, now: number, maxDeliveries: number): QueuePolicy {
  const { ExpirationSeconds, DelaySeconds, MaxReceiveCount, MaxReceiveQueue } = asked;
  checkRange(ExpirationSeconds, 0, MAX_POLICY_SECONDS, 133);
  checkRange(MaxReceiveCount, 0, Math.max(KUBEMQ_MAX_DELIVERIES, maxDeliveries), 134);
  checkRange(DelaySeconds, 0, MAX_POLICY_SECONDS, 135);
  if (MaxReceiveQueue !== "") checkQueueName(MaxReceiveQueue);
  const readyAt = now + DelaySeconds * 1000;
  return {
    deliverAt: DelaySeconds > 0 ? readyAt : undefined,
    expiresAt: ExpirationSeconds > 0 ? readyAt + ExpirationSeconds * 1000 : undefined,
    maxDeliveries: MaxReceiveCount || undefined,
    deadLetterChannel: MaxReceiveQueue || undefined,
  };
}
