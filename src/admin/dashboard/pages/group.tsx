import { bytes, number } from "../parts/format.ts";
import { Banner, Card, Pairs } from "../parts/layout.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { Badge, Figure } from "../parts/text.tsx";
import type { Overview } from "../state/server.ts";

type Group = NonNullable<Overview["group"]>;

const TONES = { active: "good", standby: "plain", rebuilding: "warn" } as const;
const COLUMNS: Column<Group["members"][number]>[] = [
  { title: "Member", cell: ({ name, is_self }) => (is_self ? `${name} (this one)` : name) },
  { title: "Role", cell: ({ role }) => <Badge tone={TONES[role]}>{role}</Badge> },
  { title: "Version", cell: ({ version }) => version },
  { title: "Commits behind", kind: "number", cell: ({ lag }) => <Figure of={lag} /> },
];

function troubleOf({ problem, term, members }: Group): string | undefined {
  if (problem) return `This server cannot follow or write the journal: ${problem}`;
  if (!term) return "No server is active.";
  return members.some(({ role }) => role === "standby") ? undefined : "No standby is there to take over.";
}

export function GroupCard({ group }: { group: Group }) {
  const { name, role, term, position, journal_bytes, members, set_aside } = group;
  const trouble = troubleOf(group);
  return (
    <Card title="Group">
      <div class="content stack">
        {trouble && <Banner tone="bad">{trouble}</Banner>}
        {set_aside.length > 0 && (
          <Banner tone="bad">Data that the journal may lack is in {set_aside.join(", ")}.</Banner>
        )}
        <Pairs
          of={[
            ["Name", name],
            ["This server", role === "active" ? "Active" : "Standby. Channels and clients are on the active server"],
            ["Term", term],
            ["Journal", journal_bytes !== null && `${bytes(journal_bytes)}, up to commit ${number(position ?? 0)}`],
          ]}
        />
      </div>
      {members.length > 0 && <Table columns={COLUMNS} rows={members} keyOf={(row) => String(members.indexOf(row))} />}
    </Card>
  );
}
