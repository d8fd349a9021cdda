import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { Code, ConnectError, type ServiceImpl } from "@connectrpc/connect";
import {
  type kubemq,
  type QueueMessage,
  QueueMessagePolicySchema,
  type QueuesDownstreamRequest,
  QueuesDownstreamRequestType as Type,
} from "../../../gen/kubemq_pb.ts";
import { type AwkwardQueue, Member, nowNs } from "./queue.ts";
import { DENIED, Outlet, type State } from "./state.ts";

const counted = (message: QueueMessage) =>
  ({
    ...message,
    Attributes: { ...message.Attributes, ReceiveCount: (message.Attributes?.ReceiveCount ?? 0) + 1 },
  }) as QueueMessage;

export function queueCalls(state: State, withInfo: boolean): Partial<ServiceImpl<typeof kubemq>> {
  function write(message: QueueMessage) {
    const { DelaySeconds = 0, MaxReceiveCount = 0, MaxReceiveQueue = "" } = message.Policy ?? {};
    const problem = DelaySeconds > 43200 ? "Error 135: invalid delay seconds" : state.problemOf(message);
    if (problem) return { IsError: true, Error: problem };
    state.delays.push(DelaySeconds);
    const MessageID = message.MessageID || crypto.randomUUID();
    const Policy = create(QueueMessagePolicySchema, { MaxReceiveCount: MaxReceiveCount || 1024, MaxReceiveQueue });
    const append = () =>
      state.queue(message.Channel).append({ ...message, MessageID, Policy, Attributes: undefined } as QueueMessage);
    if (DelaySeconds > 0) setTimeout(append, DelaySeconds * 1000).unref();
    else append();
    return { MessageID, SentAt: nowNs() };
  }

  /** Concurrent calls overtake each other. */
  async function admit(messages: QueueMessage[]) {
    const overtaken = state.batches.push(messages.length) % 2 === 1;
    if (messages.some(({ Channel }) => state.denied.has(Channel))) throw new ConnectError(DENIED, Code.Unknown);
    if (overtaken) await sleep(1);
  }

  async function get(queue: AwkwardQueue, count: number, waitMs: number) {
    const member = new Member(count <= 0 ? 200_000 : count);
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, (Math.max(waitMs, 1000) * state.secondMs) / 1000);
      timer.unref();
      member.onFull = () => resolve(clearTimeout(timer));
      queue.join(member);
    });
    member.accepting = false;
    if (member.shown.size === 0) queue.leave(member);
    return member;
  }

  function settle(request: QueuesDownstreamRequest, queue: AwkwardQueue, member: Member) {
    const type = request.RequestTypeData;
    const all = type === Type.AckAll || type === Type.NAckAll || type === Type.ReQueueAll;
    if (member.closed) return "cannot ack messages with closed response ";
    const sequences = all ? [...member.shown.keys()] : request.SequenceRange.map(Number);
    if (sequences.length === 0) return "cannot ack empty list of of offsets";
    for (const sequence of sequences) {
      const message = member.shown.get(sequence);
      if (!message) {
        state.abuses.push(`settled sequence ${sequence}, which is not open`);
        return `invalid ack sequence id ${sequence}`;
      }
      if (type === Type.NAckAll || type === Type.NAckRange) {
        const copy = counted(message);
        if (Number(copy.Attributes?.ReceiveCount) < Number(copy.Policy?.MaxReceiveCount)) queue.append(copy);
        else if (copy.Policy?.MaxReceiveQueue)
          write({ ...copy, Channel: copy.Policy.MaxReceiveQueue, Policy: undefined });
      } else if (type === Type.ReQueueAll || type === Type.ReQueueRange) {
        const { Error: problem } = write({ ...message, Channel: request.ReQueueChannel });
        if (problem) return `re-queue message with seq ${sequence} failed, ${problem}`;
      }
      queue.ack(member, sequence);
    }
    if (member.shown.size === 0) queue.leave(member);
    return undefined;
  }

  return {
    async sendQueueMessage(message) {
      await admit([message]);
      return write(message);
    },

    async sendQueueMessagesBatch({ BatchID, Messages }, { signal }) {
      await admit(Messages);
      const fault = state.batchFaults.shift();
      const Results = Messages.map((message) => (fault === "silently unwritten" ? {} : write(message)));
      if (fault === "never answered") await once(signal, "abort");
      return { BatchID, Results };
    },

    queuesDownstream(requests, { signal }) {
      const transactions = new Map<string, [AwkwardQueue, Member]>();
      let serving: Promise<unknown> = Promise.resolve();
      let owed = 0;
      // A running Get is waited out before anything goes back.
      const outlet = new Outlet<object>(state, signal, () =>
        serving.then(() => {
          for (const [queue, member] of transactions.values()) queue.leave(member);
        }),
      );

      async function serve(request: QueuesDownstreamRequest) {
        const { RequestID: RefRequestId, RequestTypeData, RefTransactionId } = request;
        const reply = (fields: object) =>
          outlet.push({ RefRequestId, RequestTypeData, TransactionId: RefTransactionId, ...fields });
        const refuse = (problem?: string) => problem && reply({ IsError: true, Error: problem });
        if (RequestTypeData === Type.Get) {
          if (state.denied.has(request.Channel)) return refuse(DENIED);
          const queue = state.queue(request.Channel);
          const member = await get(queue, request.MaxItems, request.WaitTimeout);
          const TransactionId = crypto.randomUUID();
          const Messages = [...member.shown.values()].map(counted);
          transactions.set(TransactionId, [queue, member]);
          if (request.AutoAck) settle({ ...request, RequestTypeData: Type.AckAll }, queue, member);
          return reply({ TransactionId, Messages });
        }
        const [queue, member] = transactions.get(RefTransactionId) ?? [];
        if (!queue || !member) return refuse("transaction is completed or transaction id not found");
        if (RequestTypeData === Type.CloseByClient) return queue.leave(member);
        if (RequestTypeData !== Type.ActiveOffsets) return refuse(settle(request, queue, member));
        if (member.closed) return refuse("cannot get active offsets with closed response ");
        return reply({ ActiveOffsets: [...member.shown.keys()].map(BigInt) });
      }

      // One request at a time, and a half-close ends nothing.
      (async () => {
        for await (const request of requests) {
          state.downstream.push(request);
          const answered = Number(
            request.RequestTypeData === Type.Get || request.RequestTypeData === Type.ActiveOffsets,
          );
          owed += answered;
          if (owed > 1) state.abuses.push("a downstream stream owes two replies");
          serving = serving.then(async () => {
            if (!outlet.ended) await serve(request);
            owed -= answered;
          });
        }
      })().catch(() => {});
      return outlet;
    },

    queuesUpstream() {
      state.abuses.push("opened QueuesUpstream, whose cancelling can crash the server");
      throw new ConnectError("not served here", Code.Unimplemented);
    },

    async receiveQueueMessages({ Channel, MaxNumberOfMessages, WaitTimeSeconds, IsPeak }) {
      const queue = state.queue(Channel);
      const member = await get(queue, MaxNumberOfMessages, WaitTimeSeconds * 1000);
      const Messages = [...member.shown.values()].map(counted);
      if (!IsPeak) for (const sequence of [...member.shown.keys()]) queue.ack(member, sequence);
      queue.leave(member);
      return { Messages, MessagesReceived: Messages.length, IsPeak };
    },

    async ackAllQueueMessages({ Channel, WaitTimeSeconds }) {
      const queue = state.queue(Channel);
      const member = await get(queue, 0, WaitTimeSeconds * 1000);
      const sequences = [...member.shown.keys()];
      for (const sequence of sequences) queue.ack(member, sequence);
      queue.leave(member);
      return { AffectedMessages: BigInt(sequences.length) };
    },

    queuesInfo({ QueueName }) {
      if (!withInfo) throw new ConnectError("unknown method QueuesInfo", Code.Unimplemented);
      // KubeMQ cuts the characters of its own prefix off both ends of a name.
      const Queues = [...state.queues.keys()]
        .map((name) => ({ Name: name.replace(/^[_QUES.]+|[_QUES.]+$/g, ""), ...state.queue(name).figures }))
        .filter(({ Name }) => QueueName === "" || QueueName.split(";").includes(Name));
      return { Info: { Queues } };
    },
  };
}
