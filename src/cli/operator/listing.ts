import type { Command } from "commander";
import { type Columns, table } from "../format.ts";
import { positiveInteger } from "../options.ts";
import { jsonLine, print, remark } from "../terminal.ts";
import { AdminClient, type AdminQuery, addReportFlags, PAGE_ROWS, type ReportFlags } from "./admin-client.ts";

export interface ListFlags extends ReportFlags {
  /** Each list has orders of its own, so each command defines this option. */
  readonly order?: string;
  readonly limit: number;
}

export function addListFlags(command: Command): void {
  addReportFlags(command.option("--limit <n>", "The most to list", positiveInteger, 1000));
}

interface ListSpec<Row> {
  readonly path: string;
  readonly query: AdminQuery;
  /** The answer's field that has the rows, which is also what they are called. */
  readonly field: string;
  readonly columns: Columns<Row>;
  keyOf(row: Row): string;
}

export async function printList<Row>(flags: ListFlags, listing: ListSpec<Row>): Promise<void> {
  const { path, query, field, columns, keyOf } = listing;
  const { limit } = flags;
  const api = new AdminClient(flags);
  // The list may change between two pages, so a row may come twice.
  const byKey = new Map<string, Row>();
  let total = limit;
  for (let offset = 0; offset < Math.min(limit, total); offset += PAGE_ROWS) {
    const pageQuery = { order: flags.order, ...query, offset, limit: Math.min(limit - offset, PAGE_ROWS) };
    const page = await api.get<Record<string, Row[]> & { total: number }>(path, pageQuery);
    for (const row of page[field] ?? []) byKey.set(keyOf(row), row);
    total = page.total;
  }
  const rows = [...byKey.values()];
  if (flags.json) await print(jsonLine({ [field]: rows, total }));
  else await (rows.length > 0 ? print(table(rows, columns)) : remark(`No ${field}`));
  if (total > limit) await remark(`These are ${rows.length} of ${total} ${field}; raise --limit for the rest`);
}
