import type { Data } from "../api/client.ts";
import { type Channel, channelPath } from "../channels/names.ts";
import { Button } from "../parts/controls.tsx";
import { counted } from "../parts/format.ts";
import { Card, Empty } from "../parts/layout.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { Badge, Figure, Muted } from "../parts/text.tsx";
import { useAnswer } from "../state/answer.ts";
import { offers } from "../state/server.ts";
import { ActionButtons, describeFilter } from "./actions.tsx";
import { CAUSES } from "./row.tsx";
import type { Filter } from "./scan.ts";
import { changeView, revisionOf } from "./view.ts";

/** The server reads the whole queue to count the groups, so they are refreshed less often than other answers. */
const REFRESH_MS = 5000;

type DeadLetterGroup = Data<"DeadLetterGroups">["groups"][number];

function filterOf({ cause, reason }: DeadLetterGroup): Filter {
  return { cause: cause ?? "", reason: reason ?? "" };
}

function columnsOf(queue: Channel, shown: Filter, through: string | null): Column<DeadLetterGroup>[] {
  const actions = (group: DeadLetterGroup) => {
    const matching = filterOf(group);
    const name = `those with ${describeFilter(matching)}`;
    const isShown = matching.cause === shown.cause && matching.reason === shown.reason;
    return (
      <span class="actions">
        <Button
          kind={isShown ? "primary" : undefined}
          name={`Show ${name}`}
          onClick={() => changeView({ ...matching, search: undefined, state: undefined })}
        >
          Show
        </Button>
        {offers("actions on single messages") && (
          <ActionButtons
            channel={queue}
            target={{ matching, count: group.count, through }}
            actions={["move-back", "discard"]}
            name={name}
          />
        )}
      </span>
    );
  };
  return [
    {
      title: "Reason",
      kind: "prose",
      cell: (row) => (row.reason ? <span class="clamped">{row.reason}</span> : <Muted>None given</Muted>),
    },
    {
      title: "Cause",
      cell: (row) => (row.cause ? <Badge tone="bad">{CAUSES[row.cause]}</Badge> : <Muted>Unknown</Muted>),
    },
    { title: "Messages", kind: "number", cell: (row) => <Figure of={row.count} /> },
    { title: "Actions", kind: "action", cell: actions },
  ];
}

export function DeadLetterGroups({ queue, filter }: { queue: Channel; filter: Filter }) {
  const { data, error } = useAnswer<Data<"DeadLetterGroups">>(
    `${channelPath(queue)}/dead-letters`,
    {},
    { everyMs: REFRESH_MS, revision: revisionOf(queue) },
  );
  // The groups scroll within the card, and a scroll bar may not show, so the heading says how many there are.
  const count = data && <Muted>{counted(data.groups.length, "group")}</Muted>;
  return (
    <Card title="Dead letters by cause and reason" tools={count}>
      <div class="groups">
        <Table
          columns={columnsOf(queue, filter, data?.through ?? null)}
          rows={data?.groups}
          error={error}
          keyOf={(row) => JSON.stringify(filterOf(row))}
          whenEmpty={<Empty title="No dead letters" />}
        />
      </div>
      {data && data.others + data.out_of_reach > 0 && (
        <footer>
          {data.others > 0 && `Smaller groups hold ${counted(data.others, "message")} more. `}
          {data.out_of_reach > 0 && `KubeMQ does not show ${counted(data.out_of_reach, "message")} more.`}
        </footer>
      )}
    </Card>
  );
}
