import { Signal, useSignal } from "../state/signal.ts";

const NOTICE_MS = 8000;
const MAX_NOTICES = 4;

interface Notice {
  readonly id: number;
  readonly tone: "good" | "warn" | "bad";
  readonly text: string;
}

const notices = new Signal<Notice[]>([]);
let latestId = 0;

function dismiss(id: number): void {
  notices.set(notices.value.filter((each) => each.id !== id));
}

/** Good news goes by itself. The rest stays until it has been read. */
export function notify(tone: Notice["tone"], text: string): void {
  const id = ++latestId;
  notices.set([...notices.value, { id, tone, text }].slice(-MAX_NOTICES));
  if (tone === "good") setTimeout(() => dismiss(id), NOTICE_MS);
}

export function Notices() {
  return (
    <div class="notices" role="status">
      {useSignal(notices).map(({ id, tone, text }) => (
        <p key={id} class={tone}>
          <span>{text}</span>
          {tone !== "good" && (
            <button type="button" class="dismiss" onClick={() => dismiss(id)}>
              Dismiss
            </button>
          )}
        </p>
      ))}
    </div>
  );
}
