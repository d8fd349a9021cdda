import { QueuesDownstreamRequestType as Type } from "../../../../gen/kubemq_pb.ts";
import type { Clock } from "../../../broker/clock.ts";
import { type Confirmation, type Deferred, defer } from "../../../broker/confirmation.ts";
import { unavailable } from "../failures.ts";
import type { DownstreamClient, DownstreamRequest } from "./downstream.ts";

/** "return" leaves a message unsettled, so that it goes back uncounted when the transaction closes. */
export type KubemqVerdict = "ack" | "nack" | "return" | { readonly moveTo: string };

/** The verdicts that are sent to KubeMQ together, as one round. */
interface VerdictBatch {
  readonly acks: bigint[];
  readonly nacks: bigint[];
  readonly moves: Map<string, bigint[]>;
  /** Confirms the acks and moves. Rejects if the stream fails. */
  readonly applied: Deferred<void>;
  /** Confirms the NAcks and returns. Never rejects, because a failed stream puts its messages back too. */
  readonly putBack: Deferred<void>;
}

/** The messages of one Get. Each gets exactly one verdict, since KubeMQ stops reading a list at a repeated sequence. */
export class KubemqTransaction {
  readonly stream: DownstreamClient;
  readonly openedAt: number;
  /** When the transaction was opened, or KubeMQ last confirmed a verdict. */
  activeAt: number;
  readonly #clock: Clock;
  readonly #id: string;
  readonly #onChange: (transaction: KubemqTransaction) => void;
  #undecided: number;
  #anyReturned = false;
  #round: VerdictBatch | undefined;
  #settling: Promise<void> | undefined;

  /** `onChange` is called after each round, whether it was confirmed or the stream was lost. */
  constructor(
    stream: DownstreamClient,
    id: string,
    messages: number,
    clock: Clock,
    onChange: (transaction: KubemqTransaction) => void,
  ) {
    this.#clock = clock;
    this.openedAt = this.activeAt = clock.elapsed();
    this.stream = stream;
    this.#id = id;
    this.#undecided = messages;
    this.#onChange = onChange;
  }

  /** Resolves when the verdicts given so far have been confirmed or lost. */
  get settling(): Promise<void> | undefined {
    return this.#settling;
  }

  get undecided(): number {
    return this.#undecided;
  }

  get isFinished(): boolean {
    return this.#undecided === 0 && !this.#settling;
  }

  decide(sequence: number, verdict: KubemqVerdict): Confirmation {
    this.#undecided--;
    this.#round ??= { acks: [], nacks: [], moves: new Map(), applied: defer(), putBack: defer() };
    const round = this.#round;
    // Waiting out this turn lets the acks of several sockets share a request.
    this.#settling ??= new Promise((resolve) => setImmediate(resolve)).then(() => this.#settleAll());

    if (verdict === "return") this.#anyReturned = true;
    else if (verdict === "ack") round.acks.push(BigInt(sequence));
    else if (verdict === "nack") round.nacks.push(BigInt(sequence));
    else if (!round.moves.get(verdict.moveTo)?.push(BigInt(sequence)))
      round.moves.set(verdict.moveTo, [BigInt(sequence)]);
    return verdict === "return" || verdict === "nack" ? round.putBack.promise : round.applied.promise;
  }

  async #settleAll(): Promise<void> {
    for (let round = this.#round; round; round = this.#round) {
      this.#round = undefined;
      try {
        const requests = this.#requestsFor(round);
        if (requests.length > 0) await this.stream.settle(this.#id, requests);
        round.applied.resolve();
      } catch (error) {
        // We cannot know which verdicts KubeMQ applied. Ending the stream makes it put back every unsettled message.
        this.stream.close();
        round.applied.reject(unavailable(error));
      }
      round.putBack.resolve();
    }
    this.#settling = undefined;
    this.activeAt = this.#clock.elapsed();
    this.#onChange(this);
  }

  #requestsFor({ acks, nacks, moves }: VerdictBatch): DownstreamRequest[] {
    const requests: DownstreamRequest[] = [];
    // A NAck requeues its message, and acks would make room in this transaction to hide it. So the NAcks go first.
    if (nacks.length > 0) requests.push({ RequestTypeData: Type.NAckRange, SequenceRange: nacks });
    for (const [ReQueueChannel, SequenceRange] of moves) {
      requests.push({ RequestTypeData: Type.ReQueueRange, ReQueueChannel, SequenceRange });
    }
    if (acks.length > 0) requests.push({ RequestTypeData: Type.AckRange, SequenceRange: acks });
    if (this.#undecided === 0 && this.#anyReturned) requests.push({ RequestTypeData: Type.CloseByClient });
    return requests;
  }
}
