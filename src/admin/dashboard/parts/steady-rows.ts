import type { RefObject } from "preact";
import { useRef } from "preact/hooks";

/** On a touch screen, whatever was last touched stays hovered. */
const IN_USE = matchMedia("(hover: hover)").matches ? ":hover, :has(:focus-visible)" : ":has(:focus-visible)";

export interface SteadyRow<Row> {
  readonly key: string;
  readonly row: Row;
  /** It is no longer among the rows, and only keeps its place. */
  readonly gone: boolean;
}

interface SteadyRowsOptions<Row> {
  /** Says which list this is. Another one is shown at once. */
  readonly view: unknown;
  /** While a row with one of these keys is shown, the rows are held wherever the pointer is. */
  readonly pinned?: ReadonlySet<string>;
  /** While rows are held, new ones join at the end, up to this many in all. */
  readonly limit: number;
  keyOf(row: Row): string;
}

function isAbove(element: Element | null, other: Element | null): boolean {
  return Boolean(element && other && element.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_FOLLOWING);
}

/**
 * While the pointer or the keyboard is in a list, its rows change but do not move, and no list above it grows or
 * shrinks. The list's element takes the ref and the class `rows`. The page's next drawing, within a second, lets go.
 */
export function useSteadyRows<Row>(
  rows: readonly Row[],
  { view, pinned, limit, keyOf }: SteadyRowsOptions<Row>,
): [SteadyRow<Row>[], RefObject<HTMLDivElement | null>] {
  const element = useRef<HTMLDivElement>(null);
  const shown = useRef({ view, rows: [] as SteadyRow<Row>[] });
  const fresh = new Map(rows.map((row) => [keyOf(row), { key: keyOf(row), row, gone: false }]));
  const isPinned = shown.current.rows.some(({ key }) => pinned?.has(key));
  const used = document.querySelector(`.rows:is(${IN_USE})`);
  const wouldPush = isAbove(element.current, used);
  const holds = shown.current.view === view && (isPinned || wouldPush || (used && used === element.current));
  const held = (holds ? shown.current.rows : []).map((old) => fresh.get(old.key) ?? { ...old, gone: true });
  for (const { key } of held) fresh.delete(key);
  const room = held.length > 0 ? Math.max(wouldPush ? 0 : limit - held.length, 0) : fresh.size;
  shown.current = { view, rows: [...held, ...[...fresh.values()].slice(0, room)] };
  return [shown.current.rows, element];
}
