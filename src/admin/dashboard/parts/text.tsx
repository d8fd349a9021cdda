// Words and figures within a line.
import { secondsSince } from "../state/server.ts";
import { abridged, dateTime, duration, number } from "./format.ts";
import type { Parent, Tone } from "./layout.tsx";

export function Badge({ tone = "plain", children }: { tone?: Tone } & Parent) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Muted({ children }: Parent) {
  return <span class="muted">{children}</span>;
}

export const NONE = <Muted>–</Muted>;

interface FigureProps {
  readonly of: number | null;
  readonly format?: (value: number) => string;
  /** Any value but zero means trouble, and is shown in red. */
  readonly alarming?: boolean;
}

/** What the back end cannot tell is never shown as zero. */
export function Figure({ of, format = number, alarming }: FigureProps) {
  if (of === null) return <span class="muted unavailable">unavailable</span>;
  return <span class={of === 0 ? "muted" : alarming ? "alarming" : undefined}>{format(of)}</span>;
}

/** A rate takes two samples, so a new channel or server has none yet. */
export function Rate({ of = null }: { of: number | null | undefined }) {
  return of === null ? NONE : <Figure of={of} />;
}

export function Since({ time, suffix = " ago" }: { time: string; suffix?: string }) {
  return (
    <time dateTime={time} title={dateTime(time)}>
      {duration(secondsSince(time)) + suffix}
    </time>
  );
}

export function ConnectionLink({ id, name }: { id: string; name: string }) {
  return (
    <a class="name" href={`#/connections/${encodeURIComponent(id)}`} title={name}>
      {abridged(name)}
    </a>
  );
}

/** Where `wanted` first is in `text`, in any case, or -1. */
export function indexIn(text: string, wanted: string): number {
  return wanted ? text.search(new RegExp(wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i")) : -1;
}

export function Marked({ text, wanted = "" }: { text: string; wanted?: string }) {
  const at = indexIn(text, wanted);
  if (at < 0) return <>{text}</>;
  return (
    <>
      {text.slice(0, at)}
      <mark>{text.slice(at, at + wanted.length)}</mark>
      {text.slice(at + wanted.length)}
    </>
  );
}
