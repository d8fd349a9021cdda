import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { NoAnswer, reasonOf } from "../api/client.ts";
import { pageAddress } from "../state/address.ts";
import { Signal, useSignal } from "../state/signal.ts";
import { Button, Field, useTask } from "./controls.tsx";
import { Banner } from "./layout.tsx";
import { notify } from "./notices.tsx";

/** Words for what an action did. A `warning` means that the action did only a part of what was asked. */
export type ActionReport = string | { warning: string };

export interface Question {
  readonly title: string;
  readonly consequence: string;
  readonly verb: string;
  /** The action destroys no data, so its button is not red. */
  readonly harmless?: boolean;
  /** The label of a text that the action needs. */
  readonly field?: string;
  action(signal: AbortSignal, text: string): Promise<ActionReport>;
}

const asked = new Signal<Question | undefined>(undefined);
pageAddress.subscribe(() => asked.set(undefined));

export function ask(question: Question): void {
  asked.set(question);
}

export function Dialogs() {
  const question = useSignal(asked);
  return question ? <Dialog key={question.title} {...question} /> : null;
}

/** Cancel has the focus, so that a stray Enter destroys nothing. The dialog stays open until the outcome is known. */
function Dialog({ title, consequence, verb, harmless, field, action }: Question) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [text, setText] = useState("");
  const [failure, setFailure] = useState<unknown>();
  const task = useTask();
  useLayoutEffect(() => dialog.current?.showModal(), []);

  async function perform(signal: AbortSignal): Promise<void> {
    setFailure(undefined);
    try {
      const outcome = await action(signal, text.trim());
      if (typeof outcome === "string") notify("good", outcome);
      else notify("warn", outcome.warning);
      dialog.current?.close();
    } catch (error) {
      if (dialog.current?.open) setFailure(error);
      else notify("bad", reasonOf(error));
    }
  }

  const isUnknown = failure instanceof NoAnswer;
  return (
    <dialog ref={dialog} aria-labelledby="question" aria-describedby="consequence" onClose={() => asked.set(undefined)}>
      <form class="stack" onSubmit={() => task.run(perform)}>
        <h2 id="question">{title}</h2>
        <p id="consequence" class="muted">
          {consequence}
        </p>
        {field && (
          <Field label={field}>
            <input value={text} spellcheck={false} onInput={(event) => setText(event.currentTarget.value)} />
          </Field>
        )}
        <div role="alert">{failure !== undefined && <Banner tone="bad">{reasonOf(failure)}</Banner>}</div>
        <div class="actions">
          <Button onClick={task.busy ? task.cancel : () => dialog.current?.close()}>
            {task.busy ? "Stop waiting" : isUnknown ? "Close" : "Cancel"}
          </Button>
          <Button kind={harmless ? "primary" : "primary danger"} busy={task.busy} enabled={!isUnknown}>
            {verb}
          </Button>
        </div>
      </form>
    </dialog>
  );
}
