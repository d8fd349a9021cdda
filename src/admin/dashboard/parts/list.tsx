import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import type { Query } from "../api/client.ts";
import { setParameters, useParameters, wholeNumber } from "../state/address.ts";
import { type PolledAnswer, useAnswer } from "../state/answer.ts";
import { Button, chosen, SearchBox, Select } from "./controls.tsx";
import { number } from "./format.ts";
import { Card, Empty } from "./layout.tsx";
import { type Column, Table } from "./table.tsx";

/** The server filters, orders and pages, so that a list of any length costs the browser the same. */
const PAGE_ROWS = 50;

interface ListSource {
  readonly path: string;
  /** The label of a search box, if there is to be one. */
  readonly search?: string;
  /** By the parameter that each sets, in the page's address and in the API's. */
  readonly choices?: Record<string, { label: string; of: Record<string, string> }>;
  adjust?(query: Query): Query;
}

export interface ListState<T> extends PolledAnswer<T>, ListSource {
  readonly page: number;
}

/** The page of one of the API's lists that the address asks for. */
export function useListing<T extends { total: number }>(source: ListSource): ListState<T> {
  const { path, search, choices = {}, adjust = (query) => query } = source;
  const parameters = useParameters();
  const page = wholeNumber(parameters.page) || 1;
  const query = {
    ...Object.fromEntries(
      Object.entries(choices).map(([name, { of }]) => [name, chosen(of, parameters[name]) || undefined]),
    ),
    search: search && parameters.search,
    offset: (page - 1) * PAGE_ROWS,
    limit: PAGE_ROWS,
  };
  const answer = useAnswer<T>(path, adjust(query));
  const last = answer.data && lastPage(answer.data.total);
  useEffect(() => {
    if (last !== undefined && page > last) turnTo(last);
  }, [answer.data]);
  return { ...source, ...answer, page };
}

function lastPage(total: number): number {
  return Math.max(Math.ceil(total / PAGE_ROWS), 1);
}

function turnTo(page: number): void {
  setParameters({ page: page > 1 ? page : undefined });
}

function Pager({ page, total }: { page: number; total: number }) {
  const last = lastPage(total);
  const turns = { First: 1, Previous: Math.max(page - 1, 1), Next: Math.min(page + 1, last), Last: last };
  return (
    <footer>
      <span>{`${number((page - 1) * PAGE_ROWS + 1)}–${number(Math.min(page * PAGE_ROWS, total))} of ${number(total)}`}</span>
      {Object.entries(turns).map(([label, to]) => (
        <Button key={label} repeats enabled={to !== page} onClick={() => turnTo(to)}>
          {label}
        </Button>
      ))}
    </footer>
  );
}

export const NOTHING_MATCHES = <Empty title="Nothing matches">Try a shorter search, or fewer filters.</Empty>;

interface ListProps<T, Row> {
  readonly of: ListState<T>;
  readonly title?: string;
  readonly columns: Column<Row>[];
  readonly whenEmpty: ComponentChildren;
  rowsOf(data: T): Row[];
  keyOf(row: Row): string;
}

export function List<T extends { total: number }, Row>({ of, title, rowsOf, whenEmpty, ...table }: ListProps<T, Row>) {
  const { data, error, from, page, search, choices = {} } = of;
  const parameters = useParameters();
  const narrow = (name: string, value?: string): void => setParameters({ [name]: value || undefined, page: undefined });
  const tools = [
    search && (
      <SearchBox key="search" label={search} value={parameters.search} onSearch={(text) => narrow("search", text)} />
    ),
    ...Object.entries(choices).map(([name, { label, of }]) => (
      <Select
        key={name}
        label={label}
        choices={of}
        value={chosen(of, parameters[name])}
        onChange={(value) => narrow(name, value)}
      />
    )),
  ];
  const isNarrowed = Boolean(search && (parameters.search || parameters.pattern));
  return (
    <Card title={title} tools={tools}>
      <Table
        {...table}
        rows={data && rowsOf(data)}
        error={error}
        view={from}
        limit={PAGE_ROWS}
        whenEmpty={isNarrowed ? NOTHING_MATCHES : whenEmpty}
      />
      {data && data.total > PAGE_ROWS && <Pager page={page} total={data.total} />}
    </Card>
  );
}
