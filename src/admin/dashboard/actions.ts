import { h } from "./dom.ts";
import { button } from "./parts.ts";

const NOTICE_MS = 6000;

export const notices = h("div", { class: "notices", role: "status" });

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Runs an operator's action and says how it went. */
export async function perform(action: () => Promise<string>): Promise<void> {
  const notice = await action().then(
    (outcome) => h("p", { class: "good" }, outcome),
    (error) => h("p", { class: "bad" }, reasonOf(error)),
  );
  notices.append(notice);
  setTimeout(() => notice.remove(), NOTICE_MS);
  dispatchEvent(new Event("acted"));
}

export interface Question {
  readonly title: string;
  readonly consequence: string;
  readonly verb: string;
}

/** Asks first. Cancel has the focus, so that a stray Enter destroys nothing. */
export function confirmThen({ title, consequence, verb }: Question, action: () => Promise<string>): void {
  const agree = (): void => {
    dialog.close();
    void perform(action);
  };
  const dialog: HTMLDialogElement = h(
    "dialog",
    { "aria-labelledby": "question", "aria-describedby": "consequence", onclose: () => dialog.remove() },
    h("h2", { id: "question" }, title),
    h("p", { id: "consequence" }, consequence),
    h(
      "div",
      { class: "actions" },
      button("Cancel", () => dialog.close()),
      button(verb, agree, { kind: "primary danger" }),
    ),
  );
  document.body.appendChild(dialog).showModal();
}
