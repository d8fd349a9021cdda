// Queues' figures, from an answer to QueuesInfo. KubeMQ means to cut the prefix "_QUEUES_." off each name there, but
// cuts all of those characters off both ends. So ORDERS is listed as ORDER, and EU.jobs and US.jobs both as jobs.
import type { QueueInfo } from "../../../../gen/kubemq_pb.ts";

export interface Backlog {
  /** The number of messages that are waiting or unsettled. */
  readonly depth: number;
  /** The number of messages that were put back. KubeMQ gives all to the next Get, which hides any beyond its size. */
  readonly returned: number;
  readonly lastSequence: number;
  /** The figures are the sums of several queues that are listed under one name. */
  readonly isShared?: true;
}

export type Backlogs = ReadonlyMap<string, Backlog>;

const EMPTY: Backlog = { depth: 0, returned: 0, lastSequence: 0 };

export function listedNameOf(queue: string): string {
  return /[^_QUES.](?:.*[^_QUES.])?/s.exec(queue)?.[0] ?? "";
}

/** Undefined if the queue's own figures cannot be known. */
export function backlogIn(backlogs: Backlogs | undefined, queue: string): Backlog | undefined {
  const backlog = backlogs && (backlogs.get(queue) ?? EMPTY);
  return backlog?.isShared ? undefined : backlog;
}

export function backlogsOf(queues: readonly QueueInfo[]): Backlogs {
  const backlogs = new Map<string, Backlog>();
  for (const { Name, Waiting, Sent, Delivered, Subscribers, LastSequence } of queues) {
    const [depth, lastSequence, other] = [Math.max(Number(Waiting), 0), Number(LastSequence), backlogs.get(Name)];
    // KubeMQ counts one subscriber for a queue that nobody reads. With more, Delivered is their sum and is no use here.
    const returned = Subscribers === 1n ? Math.min(Math.max(depth - Number(Sent - Delivered), 0), depth) : 0;
    const sums = other && { depth: depth + other.depth, lastSequence: lastSequence + other.lastSequence };
    backlogs.set(Name, { depth, returned, lastSequence, ...(sums && { ...sums, isShared: true }) });
  }
  return backlogs;
}

/** Gives back their names to the `known` queues, and their first character to those that the server has named. */
export function withWholeNames(listed: Backlogs, known: Iterable<string>): Backlogs {
  const named = [...known].flatMap((name) => {
    const backlog = listed.get(name) ?? listed.get(listedNameOf(name));
    return backlog ? [[name, backlog] as const] : [];
  });
  const taken = new Set(named.map(([, backlog]) => backlog));
  const others = [...listed].filter(([, backlog]) => !taken.has(backlog));
  return new Map([
    ...others.map(([name, each]) => [name.replace(/^stompgate\.(host|durable|temporary)\./, "_$&"), each] as const),
    ...named,
  ]);
}
