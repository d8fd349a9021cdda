import { download } from "../api/actions.ts";
import type { Data } from "../api/client.ts";
import { ActionButton, SearchBox } from "../parts/controls.tsx";
import { Card, Heading } from "../parts/layout.tsx";
import { NOTHING_MATCHES } from "../parts/list.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { Badge, indexIn, Muted } from "../parts/text.tsx";
import { setParameters, useParameters } from "../state/address.ts";
import { useAnswer } from "../state/answer.ts";
import { offers, server } from "../state/server.ts";

type ListedSetting = Data<"Setting">;

function textOf({ value }: ListedSetting): string {
  return Array.isArray(value) ? value.join(", ") : String(value ?? "");
}

const COLUMNS: Column<ListedSetting>[] = [
  {
    title: "Setting",
    cell: (row) => (
      <>
        <code>{row.variable}</code>
        <small>--{row.flag}</small>
      </>
    ),
  },
  {
    title: "Value",
    kind: "prose",
    cell: (row) => (
      <span class="inline">
        {textOf(row) ? <code>{textOf(row)}</code> : <Muted>unset</Muted>}
        {!row.is_default && <Badge tone="good">set</Badge>}
      </span>
    ),
  },
  { title: "Meaning", kind: "prose", cell: (row) => <Muted>{row.about}</Muted> },
];

async function backUp(): Promise<string> {
  const { name } = await download("backup");
  return `Downloaded ${name}. To restore it: stompgate restore ${name}`;
}

export function SettingsPage() {
  const { data, error } = useAnswer<Data<"Settings">>("settings");
  const { search } = useParameters();
  const matches = (row: ListedSetting): boolean =>
    !search || [row.variable, `--${row.flag}`, textOf(row), row.about].some((text) => indexIn(text, search) >= 0);
  return (
    <>
      <Heading title="Settings" about="What this server runs with. Secrets are hidden.">
        {offers("local storage") && server.value.overview?.operator.role === "operate" && (
          <ActionButton action={backUp}>Download a backup</ActionButton>
        )}
      </Heading>
      <Card
        tools={
          <SearchBox
            label="Search by name, value or meaning"
            value={search}
            onSearch={(text) => setParameters({ search: text })}
          />
        }
      >
        <Table
          columns={COLUMNS}
          rows={data?.settings.filter(matches)}
          error={error}
          view={search}
          keyOf={(row) => row.variable}
          whenEmpty={NOTHING_MATCHES}
        />
      </Card>
    </>
  );
}
