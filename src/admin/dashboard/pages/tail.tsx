import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { withQuery } from "../api/client.ts";
import { labelOf } from "../channels/names.ts";
import { Content, Preview } from "../messages/content.tsx";
import { MAX_EVENTS, type TailEvent, type TailState, useTail } from "../messages/tail.ts";
import { Button, Field, MAX_SEARCH_LENGTH } from "../parts/controls.tsx";
import { abridged, bytes, capitalised, counted, number, shortTime } from "../parts/format.ts";
import { Card, Empty, Heading } from "../parts/layout.tsx";
import { useSteadyRows } from "../parts/steady-rows.ts";
import { Badge } from "../parts/text.tsx";
import { useParameters } from "../state/address.ts";

const TONES = { connecting: "plain", live: "good", ended: "plain", failed: "bad" } as const;

interface RowProps {
  readonly event: TailEvent;
  readonly search: string | undefined;
  onOpen(): void;
}

function EventRow({ event, search, onOpen }: RowProps) {
  const [open, setOpen] = useState(false);
  const toggle = ({ currentTarget }: { currentTarget: HTMLDetailsElement }): void => {
    setOpen(currentTarget.open);
    if (currentTarget.open) onOpen();
  };
  return (
    <div class="message">
      <details onToggle={toggle}>
        <summary>
          <span class="name muted" title={labelOf({ name: event.channel })}>
            {abridged(labelOf({ name: event.channel }))}
          </span>
          <span class="gist">
            <Preview of={event} search={search} />
          </span>
          <span class="muted size">{bytes(event.size)}</span>
          <time class="muted" dateTime={event.timestamp}>
            {shortTime(event.timestamp)}
          </time>
        </summary>
        {open && (
          <div class="content">
            <Content of={event} search={search} />
          </div>
        )}
      </details>
    </div>
  );
}

function summaryOf({ received, skipped, reason }: TailState, unseen: number): string {
  const parts = [
    counted(received, "event"),
    unseen > 0 && `${number(unseen)} not shown yet`,
    received > MAX_EVENTS && `the latest ${MAX_EVENTS} are kept`,
    skipped > 0 && `${number(skipped)} skipped, as they came too fast`,
    reason,
  ];
  return parts.filter(Boolean).join(" · ");
}

function Events({ topic, search }: { topic: string; search: string | undefined }) {
  const [wanted, setWanted] = useState(true);
  const tail = useTail(topic, search, wanted);
  const [paused, setPaused] = useState<TailEvent[]>();
  // While rows are held, new ones could join only at the end. New events belong at the top, so the limit is 0.
  const [rows, element] = useSteadyRows(paused ?? tail.events, {
    view: topic,
    limit: 0,
    keyOf: ({ id }) => String(id),
  });
  const pause = (): void => setPaused(rows.map(({ row }) => row));
  const isRunning = tail.status === "live" || tail.status === "connecting";
  const tools = (
    <>
      <Badge tone={TONES[tail.status]}>{capitalised(tail.status)}</Badge>
      <Button enabled={isRunning || Boolean(paused)} onClick={paused ? () => setPaused(undefined) : pause}>
        {paused ? "Resume" : "Pause"}
      </Button>
      <Button enabled={isRunning} onClick={() => setWanted(false)}>
        Stop
      </Button>
    </>
  );
  return (
    <Card title="Events" tools={tools}>
      <p class="bar muted">{summaryOf(tail, tail.received - (rows[0]?.row.id ?? 0))}</p>
      <div class="rows" ref={element}>
        {rows.map(({ key, row }) => (
          <EventRow key={key} event={row} search={search} onOpen={pause} />
        ))}
        {rows.length === 0 && tail.status === "live" && (
          <Empty title="Listening">Events show here as they are published.</Empty>
        )}
      </div>
    </Card>
  );
}

export function TailPage() {
  const { topic, search } = useParameters();
  const [starts, setStarts] = useState(0);
  const [topicInput, searchInput] = [useRef<HTMLInputElement>(null), useRef<HTMLInputElement>(null)];
  useLayoutEffect(() => {
    if (topicInput.current) topicInput.current.value = topic ?? "";
    if (searchInput.current) searchInput.current.value = search ?? "";
  }, [topic, search]);
  const start = (): void => {
    const typed = { topic: topicInput.current?.value.trim(), search: searchInput.current?.value.trim() || undefined };
    if (typed.topic === topic && typed.search === search) setStarts(starts + 1);
    else location.hash = withQuery("#/tail", typed);
  };
  return (
    <>
      <Heading
        title="Tail"
        about="Watch a topic's events go by, without slowing anyone. In its name, * is one segment and > is the rest."
      />
      <form class="card content" onSubmit={start}>
        <div class="fields">
          <Field label="Topic">
            <input ref={topicInput} placeholder="orders.>" spellcheck={false} />
          </Field>
          <Field label="Only events that hold">
            <input ref={searchInput} type="search" maxLength={MAX_SEARCH_LENGTH} />
          </Field>
          <Button kind="primary">Start</Button>
        </div>
      </form>
      {topic !== undefined && <Events key={JSON.stringify([topic, search, starts])} topic={topic} search={search} />}
    </>
  );
}
