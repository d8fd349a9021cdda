// Finds messages in a queue or store, without consuming any.
import { useRef, useState } from "preact/hooks";
import { reasonOf } from "../api/client.ts";
import { countIn } from "../channels/actions.tsx";
import { type Channel, isNamedForDeadLetters, mayIn } from "../channels/names.ts";
import { Button, SearchBox, Select } from "../parts/controls.tsx";
import { counted } from "../parts/format.ts";
import { Card, Empty, Pending } from "../parts/layout.tsx";
import { useSteadyRows } from "../parts/steady-rows.ts";
import { offers } from "../state/server.ts";
import { describeFilter } from "./actions.tsx";
import { BulkActions } from "./bulk-actions.tsx";
import { DeadLetterGroups } from "./groups.tsx";
import { Pager, Progress } from "./progress.tsx";
import { MessageRow } from "./row.tsx";
import { covers, isFiltered, keyOf, PAGE_MESSAGES, type Scan, useScan } from "./scan.ts";
import { changeView, revisionOf, STATES, useView } from "./view.ts";

/** The keys of some rows. They are forgotten when `view` changes. */
function useKeys(view: unknown): [ReadonlySet<string>, (keys: string[], isIn: boolean) => void] {
  const [state, setState] = useState({ view, keys: new Set<string>() });
  const change = (changed: string[], isIn: boolean): void =>
    setState((old) => {
      const others = [...(old.view === view ? old.keys : [])].filter((key) => !changed.includes(key));
      return { view, keys: new Set(isIn ? [...others, ...changed] : others) };
    });
  return [state.view === view ? state.keys : new Set(), change];
}

function Nothing({ scan: { status, error, view, hasBehind, outOfReach } }: { scan: Scan }) {
  if (status === "stopped") return <Empty title="No match so far">The search was stopped before the end.</Empty>;
  if (status !== "done") return <Pending error={error} />;
  const isPartial = hasBehind || (view.side === "after" && view.sequence > 0);
  if (isFiltered(view.filter)) {
    const title = isPartial ? "No more matches" : outOfReach > 0 ? "No match within reach" : "Nothing matches";
    return <Empty title={title}>The search was for {describeFilter(view.filter)}.</Empty>;
  }
  return (
    <Empty title={isPartial ? "No more messages" : "No messages"}>Looking at messages here never consumes them.</Empty>
  );
}

export function MessageBrowser({ channel }: { channel: Channel }) {
  const view = useView(channel);
  const scanner = useScan(view, revisionOf(channel));
  const { scan } = scanner;
  const { search, state = "", cause, reason } = view.filter;
  const [opened, setOpened] = useKeys(JSON.stringify(scan.view));
  const [ticked, setTicked] = useKeys(scan.edition);
  // A message stays put while someone studies it.
  const pinned = new Set([...opened, ...ticked]);
  const [rows, element] = useSteadyRows(scan.messages, { view: scan.edition, pinned, limit: PAGE_MESSAGES, keyOf });
  // This stays true once a dead letter has been seen, so that the card of groups does not come and go as pages turn.
  const holdsDeadLetters = useRef(isNamedForDeadLetters(channel) || cause !== undefined);
  holdsDeadLetters.current ||= scan.messages.some((message) => message.dead_letter);

  const hasStates = channel.pattern === "queues" && offers("actions on single messages");
  const canSelect = hasStates && mayIn(channel, "operate");
  const selected = rows.filter(({ key }) => ticked.has(key)).map(({ row }) => row);
  const absence = isFiltered(scan.view.filter) ? "No longer matches" : "No longer held";
  const tools = (
    <>
      {(cause !== undefined || reason !== undefined) && (
        <Button
          kind="chip"
          name="Show every cause and reason"
          onClick={() => changeView({ cause: undefined, reason: undefined })}
        >
          × {describeFilter({ cause, reason })}
        </Button>
      )}
      <SearchBox label="Search bodies and headers" value={search} onSearch={(text) => changeView({ search: text })} />
      {hasStates && (
        <Select
          label="State"
          choices={STATES}
          value={state}
          onChange={(value) => changeView({ state: value || undefined })}
        />
      )}
    </>
  );
  return (
    <>
      {holdsDeadLetters.current && <DeadLetterGroups queue={channel} filter={view.filter} />}
      <Card title="Messages" tools={tools}>
        <div class="bar">
          {canSelect && (
            <label class="check">
              <input
                type="checkbox"
                checked={selected.length > 0}
                indeterminate={selected.length > 0 && selected.length < rows.length}
                onChange={(event) =>
                  setTicked(
                    rows.map(({ key }) => key),
                    event.currentTarget.checked,
                  )
                }
              />
              Select this page
            </label>
          )}
          <BulkActions channel={channel} scan={scan} selected={selected} holdsDeadLetters={holdsDeadLetters.current} />
        </div>
        {isFiltered(scan.view.filter) && <Progress {...scanner} total={countIn(channel)} />}
        <div class="rows" ref={element}>
          {rows.map(({ key, row, gone }) => (
            <MessageRow
              key={key}
              channel={channel}
              message={row}
              search={scan.view.filter.search}
              absence={gone && covers(scan, row.sequence) && absence}
              open={opened.has(key)}
              onToggle={(open) => setOpened([key], open)}
              checkbox={
                canSelect && (
                  <input
                    type="checkbox"
                    aria-label={`Select message ${row.sequence}`}
                    checked={ticked.has(key)}
                    onChange={(event) => setTicked([key], event.currentTarget.checked)}
                  />
                )
              }
            />
          ))}
          {rows.length === 0 && <Nothing scan={scan} />}
        </div>
        {rows.length > 0 && scan.status === "failed" && <footer class="alarming">{reasonOf(scan.error)}</footer>}
        {scan.outOfReach > 0 && (
          <footer>
            KubeMQ shows only the head of a queue, which leaves {counted(scan.outOfReach, "message")} out of reach.
          </footer>
        )}
        <Pager scan={scan} canGoBack={offers("reading backwards")} />
      </Card>
    </>
  );
}
