// How far a search has come, and the way from one page of messages to the next.
import { useRef } from "preact/hooks";
import { Button } from "../parts/controls.tsx";
import { counted, number } from "../parts/format.ts";
import { END, type Scan, type Scanner } from "./scan.ts";
import { changeView } from "./view.ts";

export function Progress({ scan, total, stop, proceed, restart }: Scanner & { total: number | null }) {
  const { status, scanned, messages, cursor } = scan;
  const found = `${number(messages.length)} found${status === "done" && cursor !== null ? ", and there may be more" : ""}`;
  const looked =
    total !== null && total > scanned
      ? `${number(scanned)} of ${counted(total, "message")}`
      : counted(scanned, "message");
  const verb = { scanning: "Searching:", stopped: "Stopped after", failed: "Failed after", done: "Searched" }[status];
  const [label, action] =
    status === "scanning" ? ["Stop", stop] : status === "done" ? ["Search again", restart] : ["Continue", proceed];
  return (
    <div class="bar">
      <span>{`${verb} ${looked}; ${found}`}</span>
      {status !== "done" && (
        <progress aria-label="Searched" max={total || undefined} value={total ? scanned : undefined} />
      )}
      <Button onClick={action}>{label}</Button>
    </div>
  );
}

/** A gateway cannot read backwards, so there Previous retraces the steps that Next took. */
export function Pager({ scan, canGoBack }: { scan: Scan; canGoBack: boolean }) {
  const trail = useRef<number[]>([]);
  const { view, messages, cursor, hasBehind, status } = scan;
  const isForward = view.side === "after";
  const isAtStart = isForward && view.sequence === 0;
  const isAtEnd = !isForward && view.sequence === END;
  const hasAhead = cursor !== null && status === "done";
  const hasEarlier = isForward ? !isAtStart && (hasBehind || !canGoBack || messages.length === 0) : hasAhead;
  const hasLater = isForward ? hasAhead : !isAtEnd && (hasBehind || messages.length === 0);
  if (isAtStart && cursor === null) return null;

  const previous = (): void => {
    if (canGoBack) changeView({ before: isForward ? view.sequence + 1 : (cursor ?? undefined) });
    else changeView({ after: trail.current.findLast((start) => start < view.sequence) || undefined });
  };
  const next = (): void => {
    trail.current = [...trail.current.filter((start) => start < view.sequence), view.sequence];
    changeView({ after: isForward ? (cursor ?? undefined) : view.sequence - 1 });
  };
  const [first, last] = [messages.at(0), messages.at(-1)];
  return (
    <footer>
      <span>{first && last && `#${first.sequence} to #${last.sequence}`}</span>
      <Button enabled={!isAtStart} onClick={() => changeView({})}>
        Oldest
      </Button>
      <Button repeats enabled={hasEarlier} onClick={previous}>
        Previous
      </Button>
      <Button repeats enabled={hasLater} onClick={next}>
        Next
      </Button>
      {canGoBack && (
        <Button enabled={!isAtEnd} onClick={() => changeView({ before: "end" })}>
          Newest
        </Button>
      )}
    </footer>
  );
}
