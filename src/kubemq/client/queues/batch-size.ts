import type { QueueMessage } from "../../../../gen/kubemq_pb.ts";
import type { Survey } from "./survey.ts";

const MAX_MESSAGES = 1024;
/** KubeMQ does not split a reply to fit, so a batch is sized by the largest message of the one before. */
const TARGET_BYTES = 4 * 1024 * 1024;
const MAX_SURVEYS_SKIPPED = 8;
/** With no figures to go by, ask for this part of what has come without a wait. */
const GUESS_SHARE = 1 / 8;

/**
 * How many messages to ask for. KubeMQ answers a Get only when it is full or a second has passed, so asking for more
 * than is there costs that second. Hence one at a time, unless a backlog is known.
 */
export class BatchSize {
  readonly #survey: Survey;
  readonly #channel: string;
  #backlog = 0;
  /** Messages since the last sign that the queue had run dry. */
  #streak = 0;
  #ceiling = 1;
  #surveysToSkip = 0;
  #skipAfterEmptySurvey = 0;

  constructor(survey: Survey, channel: string) {
    this.#survey = survey;
    this.#channel = channel;
  }

  /** `held` are the messages that we have fetched and not settled. */
  async choose(credit: number, held: number): Promise<number> {
    const most = Math.min(credit, this.#ceiling);
    if (most === 1 || this.#backlog >= most) return most;
    if (this.#streak === 0 || this.#surveysToSkip-- > 0) return 1;

    const depth = await this.#survey.depthOf(this.#channel);
    this.#backlog = depth === undefined ? this.#backlog || Math.floor(this.#streak * GUESS_SHARE) : depth - held;
    const wasted = depth !== undefined && this.#backlog <= 0;
    this.#surveysToSkip = wasted ? this.#skipAfterEmptySurvey : 0;
    this.#skipAfterEmptySurvey = wasted ? Math.min(2 * this.#skipAfterEmptySurvey + 1, MAX_SURVEYS_SKIPPED) : 0;
    return Math.max(Math.min(most, this.#backlog), 1);
  }

  /** `mayBeMore` is false when a lone message was waited for. */
  note(asked: number, messages: QueueMessage[], mayBeMore: boolean): void {
    const full = messages.length === asked;
    this.#backlog = full ? Math.max(this.#backlog - asked, 0) : 0;
    this.#streak = full && (asked > 1 || mayBeMore) ? this.#streak + asked : 0;
    if (messages.length === 0) return;
    const largest = messages.reduce((most, { Body, Metadata }) => Math.max(most, Body.length + Metadata.length), 1);
    this.#ceiling = Math.min(Math.ceil(TARGET_BYTES / largest), MAX_MESSAGES, this.#ceiling * 64);
  }

  /** The reply may have been too large to send. */
  noteFailure(): void {
    this.#backlog = 0;
    this.#streak = 0;
    this.#ceiling = 1;
  }
}
