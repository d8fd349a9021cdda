import type { ComponentChildren } from "preact";
import { OutOfDate, Pending } from "./layout.tsx";
import { useSteadyRows } from "./steady-rows.ts";

export interface Column<Row> {
  readonly title: string;
  readonly kind?: "number" | "prose" | "action";
  cell(row: Row): ComponentChildren;
}

interface TableProps<Row> {
  readonly columns: Column<Row>[];
  /** Undefined while there is no answer. The table then shows `error`, or that it is loading. */
  readonly rows: readonly Row[] | undefined;
  readonly error?: unknown;
  /** Changes when the operator asks for other rows. */
  readonly view?: unknown;
  readonly limit?: number;
  readonly whenEmpty?: ComponentChildren;
  keyOf(row: Row): string;
}

/** On a narrow screen each row is a card, in which a cell shows its `data-title`. */
export function Table<Row>({
  columns,
  rows,
  error,
  view,
  limit = rows?.length ?? 0,
  whenEmpty,
  keyOf,
}: TableProps<Row>) {
  const [shown, element] = useSteadyRows(rows ?? [], { view, limit, keyOf });
  if (!rows) return <Pending error={error} />;
  return (
    <div class="rows scroller" ref={element}>
      {shown.length === 0 ? (
        whenEmpty
      ) : (
        <table>
          <thead>
            <tr>
              {columns.map(({ title, kind }) => (
                <th key={title} scope="col" class={kind}>
                  <span>{title}</span>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map(({ key, row, gone }) => (
              <tr key={key} class={gone ? "gone" : undefined} title={gone ? "No longer in this list" : undefined}>
                {columns.map(({ title, kind, cell }) => (
                  <td key={title} class={kind} data-title={title}>
                    {cell(row)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      )}
      <OutOfDate data={rows} error={error} />
    </div>
  );
}
