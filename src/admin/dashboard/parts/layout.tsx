import type { ComponentChildren } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { reasonOf } from "../api/client.ts";
import type { PolledAnswer } from "../state/answer.ts";

export type Tone = "good" | "warn" | "bad" | "plain";

export interface Parent {
  readonly children?: ComponentChildren;
}

export function useTitle(title: string): void {
  useLayoutEffect(() => {
    document.title = `${title} · Stompgate`;
  }, [title]);
}

/** Its children are the page's actions. */
export function Heading({ title, about, children }: { title: string; about: ComponentChildren } & Parent) {
  useTitle(title);
  return (
    <header class="page-heading">
      <div>
        <h1 tabIndex={-1}>{title}</h1>
        <p>{about}</p>
      </div>
      <div class="actions">{children}</div>
    </header>
  );
}

export function Card({ title, tools, children }: { title?: string; tools?: ComponentChildren } & Parent) {
  return (
    <section class="card" aria-label={title}>
      <header>
        {title && <h2>{title}</h2>}
        {tools}
      </header>
      {children}
    </section>
  );
}

export function Tile({ label, note, children }: { label: string; note?: ComponentChildren } & Parent) {
  return (
    <div class="card tile">
      <dt>{label}</dt>
      <dd>{children}</dd>
      <dd class="note">{note}</dd>
    </div>
  );
}

export function Banner({ tone, children }: { tone: Tone } & Parent) {
  return <p class={`banner ${tone}`}>{children}</p>;
}

export function Empty({ title, children }: { title: string } & Parent) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

/** Stands in for an answer that has not come, and never looks like an empty one. */
export function Pending({ error }: { error: unknown }) {
  return error ? <Empty title="Unavailable">{reasonOf(error)}</Empty> : <p class="empty muted">Loading…</p>;
}

/** Goes with an answer that has stayed, although a later one failed to come. */
export function OutOfDate({ data, error }: PolledAnswer<unknown>) {
  return data && error ? <Banner tone="bad">{reasonOf(error)}. This may be out of date.</Banner> : null;
}

export type Pair = [name: string, value: ComponentChildren];

/** Leaves out those with no value. */
export function Pairs({ of }: { of: Pair[] }) {
  const given = of.filter(([, value]) => value || value === "");
  if (given.length === 0) return null;
  return (
    <dl class="pairs">
      {given.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
