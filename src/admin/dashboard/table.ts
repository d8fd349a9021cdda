import { get, type Query } from "./api.ts";
import { type Child, h, update } from "./dom.ts";
import { number } from "./format.ts";
import { button, empty } from "./parts.ts";

/** The server filters, orders and pages, so that a list of any length costs the browser the same. */
const PAGE_ROWS = 50;
export const MAX_SEARCH_LENGTH = 512;

export interface Column<Row> {
  readonly title: string;
  readonly kind?: "number" | "prose" | "action";
  cell(row: Row): Child;
}

export function table<Row>(columns: Column<Row>[], rows: Row[], keyOf: (row: Row) => string): HTMLElement {
  const titles = columns.map(({ title, kind }) => h("th", { scope: "col", class: kind }, h("span", {}, title)));
  const lines = rows.map((row) =>
    h("tr", { "data-key": keyOf(row) }, ...columns.map(({ kind, cell }) => h("td", { class: kind }, cell(row)))),
  );
  return h(
    "div",
    { class: "scroller" },
    h("table", {}, h("thead", {}, h("tr", {}, ...titles)), h("tbody", {}, ...lines)),
  );
}

export interface ListOptions<Answer, Row> {
  readonly path: string;
  readonly title?: string;
  /** The label of a search box, if there is to be one. */
  readonly search?: string;
  /** By the query parameter that each sets. */
  readonly choices?: Record<string, HTMLSelectElement>;
  readonly columns: Column<Row>[];
  readonly whenEmpty: [title: string, hint: string];
  rowsOf(answer: Answer): Row[];
  keyOf(row: Row): string;
  adjust?(query: Query): Query;
}

/** A live, paged table of one of the API's lists. */
export class List<Answer extends { total: number }, Row> {
  readonly element: HTMLElement;
  readonly #options: ListOptions<Answer, Row>;
  readonly #search: HTMLInputElement | undefined;
  readonly #body = h("div");
  #offset = 0;
  #latestRequest = 0;

  constructor(options: ListOptions<Answer, Row>) {
    this.#options = options;
    const { title, search, choices = {} } = options;
    if (search)
      this.#search = h("input", {
        type: "search",
        placeholder: search,
        "aria-label": search,
        maxlength: String(MAX_SEARCH_LENGTH),
      });
    const controls = [title && h("h2", {}, title), this.#search, ...Object.values(choices)];
    const toolbar = h("header", { oninput: () => this.#turnTo(0) }, ...controls);
    this.element = h("section", { class: "card", "aria-label": title }, toolbar, this.#body);
  }

  async refresh(): Promise<Answer> {
    const { path, choices = {}, adjust = (query) => query } = this.#options;
    const chosen = Object.fromEntries(Object.entries(choices).map(([name, { value }]) => [name, value]));
    const request = ++this.#latestRequest;
    const query = { ...chosen, search: this.#search?.value.trim(), offset: this.#offset, limit: PAGE_ROWS };
    const answer = await get<Answer>(path, adjust(query));
    if (request !== this.#latestRequest) return answer;
    if (this.#offset > 0 && this.#offset >= answer.total) {
      this.#offset = lastOffset(answer.total);
      return this.refresh();
    }
    this.#show(answer);
    return answer;
  }

  #show(answer: Answer): void {
    const { columns, rowsOf, keyOf, whenEmpty } = this.#options;
    if (answer.total === 0) {
      update(this.#body, this.#search?.value ? empty("Nothing matches", "Try a shorter search.") : empty(...whenEmpty));
      return;
    }
    const rows = rowsOf(answer);
    const [start, end] = [this.#offset, this.#offset + rows.length];
    const turn = (label: string, offset: number, enabled: boolean): HTMLElement =>
      button(label, () => this.#turnTo(offset), { enabled });
    const pager = h(
      "footer",
      {},
      h("span", {}, `${number(start + 1)}–${number(end)} of ${number(answer.total)}`),
      turn("First", 0, start > 0),
      turn("Previous", start - PAGE_ROWS, start > 0),
      turn("Next", start + PAGE_ROWS, end < answer.total),
      turn("Last", lastOffset(answer.total), end < answer.total),
    );
    update(this.#body, table(columns, rows, keyOf), answer.total > PAGE_ROWS && pager);
  }

  #turnTo(offset: number): void {
    this.#offset = offset;
    // The regular refresh reports a failure.
    this.refresh().catch(() => {});
  }
}

function lastOffset(total: number): number {
  return Math.max(Math.ceil(total / PAGE_ROWS) - 1, 0) * PAGE_ROWS;
}
