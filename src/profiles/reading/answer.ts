import type { Verdict } from "../../broker/queues/disposition.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import type { AnswerCommand } from "../commands.ts";
import { ProtocolError } from "../refusals.ts";
import { ClientDraft } from "./draft.ts";

export function answerOf(
  frame: RawFrame,
  verdict: Verdict,
  transaction: string | undefined,
  isPlain = true,
): AnswerCommand {
  const [id, messageId] = [frame.get("id"), frame.get("message-id")];
  if (id !== undefined || messageId !== undefined)
    return { kind: "answer", verdict, id, messageId, transaction, isPlain };
  throw new ProtocolError(
    "malformed frame",
    `${frame.command} needs an id or message-id header, with the value of the MESSAGE's message-id.`,
  );
}

export class NackDraft extends ClientDraft {
  /** If false, the message becomes a dead letter. */
  requeues = true;
  keepsPlace = false;
  delayMs: number | undefined;
  reason: string | undefined;

  protected get section(): "NACK" {
    return "NACK";
  }

  read(): AnswerCommand {
    const { definition, table } = this.profile;
    this.screenHeaders();
    definition.onNack?.(this);
    this.applyRows(table.NACK);
    const { requeues, keepsPlace, delayMs, reason, frame } = this;
    const verdict = { kind: requeues ? "failed" : "rejected", keepsPlace, delayMs, reason } as const;
    return answerOf(
      frame,
      verdict,
      frame.get("transaction") || undefined,
      !table.NACK.some(({ name }) => this.get(name)),
    );
  }
}
