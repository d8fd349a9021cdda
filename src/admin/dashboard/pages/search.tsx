// One search through every queue and store that the operator may read.
import { useEffect, useRef, useState } from "preact/hooks";
import { type Data, get, reasonOf, withQuery } from "../api/client.ts";
import { channelPath } from "../channels/names.ts";
import { MessageRow } from "../messages/row.tsx";
import { keyOf, PAGE_MESSAGES, PREVIEW_BYTES } from "../messages/scan.ts";
import { Button, SearchBox } from "../parts/controls.tsx";
import { counted, number } from "../parts/format.ts";
import { Banner, Card, Empty, Heading } from "../parts/layout.tsx";
import { setParameters, useParameters } from "../state/address.ts";
import { changes } from "../state/server.ts";
import { useSignal } from "../state/signal.ts";

type Results = Data<"Matches"> & { readonly isRunning?: boolean; readonly error?: unknown };

/** An empty `next` is the start. */
const NOTHING_YET: Results = { matches: [], next: "", scanned: 0, out_of_reach: 0, isRunning: true };

function Found({ search }: { search: string }) {
  const [results, setResults] = useState(NOTHING_YET);
  const [opened, setOpened] = useState<Record<string, boolean>>({});
  const running = useRef<AbortController>(undefined);

  /** Goes on until it has another page of matches. */
  async function run(before: Results): Promise<void> {
    running.current = new AbortController();
    const { signal } = running.current;
    const wanted = before.matches.length + PAGE_MESSAGES;
    let now: Results = { ...before, isRunning: true, error: undefined };
    for (setResults(now); now.isRunning; setResults(now)) {
      const query = { search, cursor: now.next || undefined, limit: wanted - now.matches.length };
      try {
        const page = await get<Data<"Matches">>(
          withQuery("search", { ...query, max_body_bytes: PREVIEW_BYTES }),
          signal,
        );
        const matches = [...now.matches, ...page.matches];
        const totals = { scanned: now.scanned + page.scanned, out_of_reach: now.out_of_reach + page.out_of_reach };
        now = { ...page, ...totals, matches, isRunning: page.next !== null && matches.length < wanted };
      } catch (error) {
        now = { ...now, isRunning: false, error };
      }
      if (signal.aborted) return;
    }
  }
  const stop = (): void => {
    running.current?.abort();
    setResults((old) => ({ ...old, isRunning: false }));
  };
  useEffect(() => {
    void run(NOTHING_YET);
    return () => running.current?.abort();
  }, [useSignal(changes)]);

  const { matches, next, scanned, out_of_reach, note, isRunning, error } = results;
  const verb = isRunning ? "Searching:" : next === null ? "Searched" : "Stopped before the end, after";
  return (
    <>
      <div class="bar">
        <span>{`${verb} ${counted(scanned, "message")}; ${number(matches.length)} found`}</span>
        <Button onClick={isRunning ? stop : () => run(next === null ? NOTHING_YET : results)}>
          {isRunning ? "Stop" : next === null ? "Search again" : "Continue"}
        </Button>
      </div>
      {matches.map((match) => {
        const channel = { pattern: match.pattern, name: match.channel };
        const key = `${channelPath(channel)} ${keyOf(match)}`;
        const onToggle = (open: boolean): void => setOpened((old) => ({ ...old, [key]: open }));
        return (
          <MessageRow
            key={key}
            {...{ channel, search, onToggle }}
            message={match}
            open={opened[key] === true}
            namesChannel
          />
        );
      })}
      {next === null && matches.length === 0 && (
        <Empty title="Nothing matches">
          A queue message that has been acknowledged is gone, and a topic keeps none.
        </Empty>
      )}
      {error !== undefined && <Banner tone="bad">{reasonOf(error)}</Banner>}
      {note && (
        <footer>
          {note}.{out_of_reach > 0 && ` That leaves ${counted(out_of_reach, "queued message")} out of reach.`}
        </footer>
      )}
    </>
  );
}

export function SearchPage() {
  const { search } = useParameters();
  const box = (
    <SearchBox label="Search bodies and headers" value={search} onSearch={(text) => setParameters({ search: text })} />
  );
  return (
    <>
      <Heading title="Search" about="Find a message in any queue, among the dead letters or in the store." />
      <Card tools={box}>
        {search ? (
          <Found key={search} search={search} />
        ) : (
          <Empty title="Nothing searched for yet">Type an order's number, or any text. No message is consumed.</Empty>
        )}
      </Card>
    </>
  );
}
