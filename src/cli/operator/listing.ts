import { type Columns, table } from "../format.ts";
import { countOf, type Values } from "../options.ts";
import { jsonLine, print, remark } from "../terminal.ts";
import { AdminClient, type AdminQuery, REPORT_HELP, REPORT_OPTIONS } from "./admin-client.ts";

const DEFAULT_LIMIT = "1000";

export const LIST_OPTIONS = { order: { type: "string" }, limit: { type: "string" }, ...REPORT_OPTIONS } as const;
export const LIST_HELP = `  --limit <n>            The most to list (default ${DEFAULT_LIMIT})
${REPORT_HELP}`;

interface ListSpec<Row> {
  readonly path: string;
  readonly query: AdminQuery;
  /** The answer's field that has the rows, which is also what they are called. */
  readonly field: string;
  readonly columns: Columns<Row>;
  keyOf(row: Row): string;
}

export async function printList<Row>(values: Values<typeof LIST_OPTIONS>, listing: ListSpec<Row>): Promise<number> {
  const { path, query, field, columns, keyOf } = listing;
  const limit = countOf(values.limit ?? DEFAULT_LIMIT, "--limit");
  const { rows, total } = await new AdminClient(values).list(
    path,
    { order: values.order, ...query },
    { field, limit, keyOf },
  );
  if (values.json) await print(jsonLine({ [field]: rows, total }));
  else await (rows.length > 0 ? print(table(rows, columns)) : remark(`No ${field}`));
  if (total > limit) await remark(`These are ${rows.length} of ${total} ${field}; raise --limit for the rest`);
  return 0;
}
