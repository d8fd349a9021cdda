import type { Data } from "../api/client.ts";
import { ChannelLink } from "../channels/facts.tsx";
import { readDestination } from "../channels/names.ts";
import { dateTime, number } from "../parts/format.ts";
import { Banner, Empty, Heading, type Tone } from "../parts/layout.tsx";
import { List, useListing } from "../parts/list.tsx";
import type { Column } from "../parts/table.tsx";
import { Badge, ConnectionLink, Muted, Since } from "../parts/text.tsx";

const OUTCOME_TONES = { ignored: "warn", refused: "bad", defaulted: "plain" } as const;

function Subject({ kind, connection_id, client_id, destination }: Data<"Warning">) {
  const isQueue = kind === "unused subscription";
  const note = !isQueue ? destination : client_id ? `made by ${client_id}` : "no consumer";
  return (
    <>
      {isQueue ? (
        <ChannelLink pattern="queues" name={readDestination(destination).rest.replaceAll("/", ".")} />
      ) : (
        <ConnectionLink id={connection_id} name={client_id} />
      )}
      <small class="name" title={note}>
        {note}
      </small>
    </>
  );
}

const WARNING_COLUMNS: Column<Data<"Warning">>[] = [
  {
    title: "Problem and cure",
    kind: "prose",
    cell: (row) => (
      <>
        <strong>{row.problem}</strong>
        <small>{row.cure}</small>
      </>
    ),
  },
  { title: "Client and destination", cell: (row) => <Subject {...row} /> },
  { title: "Times", kind: "number", cell: (row) => number(row.count) },
  { title: "Last", kind: "number", cell: (row) => <Since time={row.last_at} /> },
];

export function WarningsPage() {
  const listing = useListing<Data<"Warnings">>({ path: "stomp/warnings", search: "Search by client or destination" });
  return (
    <>
      <Heading title="Warnings" about="Clients that are losing or repeating work, and the cure." />
      <List
        of={listing}
        columns={WARNING_COLUMNS}
        rowsOf={(data) => data.warnings}
        keyOf={(row) => `${row.kind} ${row.connection_id} ${row.destination}`}
        whenEmpty={
          <Empty title="No warnings">
            Lost events, deliveries that time out and abandoned subscriptions would show here.
          </Empty>
        }
      />
    </>
  );
}

const FEATURE_COLUMNS: Column<Data<"Feature">>[] = [
  {
    title: "Feature",
    cell: (row) => (
      <code class="name" title={row.name}>
        {row.name}
      </code>
    ),
  },
  { title: "Outcome", cell: (row) => <Badge tone={OUTCOME_TONES[row.outcome]}>{row.outcome}</Badge> },
  { title: "What to do instead", kind: "prose", cell: (row) => row.advice },
  {
    title: "Used by",
    cell: (row) =>
      row.clients.map((each) => (
        <div key={each.connection_id}>
          <ConnectionLink id={each.connection_id} name={each.client_id} />
        </div>
      )),
  },
  {
    title: "Times",
    kind: "number",
    cell: (row) => (
      <>
        {number(row.count)}
        <small>
          <Since time={row.last_at} />
        </small>
      </>
    ),
  },
];

export function CompatibilityPage() {
  const listing = useListing<Data<"Features">>({ path: "stomp/compatibility", search: "Search by feature or client" });
  const verdict = listing.data?.verdict;
  return (
    <>
      <Heading
        title="Compatibility"
        about="Habits from ActiveMQ, Artemis and RabbitMQ that clients have shown here, and what to do instead."
      />
      {verdict && (
        <Banner tone={verdict.profile || verdict.unserved.length > 0 ? "warn" : "good"}>
          <strong>Verdict: </strong>
          {verdict.summary}
        </Banner>
      )}
      <List
        of={listing}
        columns={FEATURE_COLUMNS}
        rowsOf={(data) => data.features}
        keyOf={(row) => `${row.kind} ${row.name}`}
        whenEmpty={
          <Empty title="Nothing ignored or refused">
            No client has used a feature of another broker that works differently here.
          </Empty>
        }
      />
    </>
  );
}

function toneOf(event: string): Tone {
  if (event.startsWith("operator.")) return "warn";
  return /\.(failure|denied|error|timeout)$/.test(event) ? "bad" : "plain";
}

const AUDIT_COLUMNS: Column<Data<"AuditRecord">>[] = [
  { title: "Time", cell: (row) => <Muted>{dateTime(row.time)}</Muted> },
  { title: "Event", cell: (row) => <Badge tone={toneOf(row.event)}>{row.event}</Badge> },
  {
    title: "Details",
    kind: "prose",
    cell: ({ fields }) => (
      <div class="facts">
        {Object.entries(fields)
          .filter(([, value]) => value !== "")
          .map(([name, value]) => (
            <span key={name}>
              <Muted>{name}</Muted> {String(value)}
            </span>
          ))}
      </div>
    ),
  },
];

export function AuditPage() {
  const listing = useListing<Data<"AuditRecords">>({
    path: "audit",
    search: "Search by event, client or anything else",
  });
  return (
    <>
      <Heading title="Audit" about="Recent logins, refusals and operator actions." />
      <List
        of={listing}
        columns={AUDIT_COLUMNS}
        rowsOf={(data) => data.events}
        keyOf={(row) => String(row.id)}
        whenEmpty={
          <Empty title="Nothing has happened yet">
            Connections, refusals and operator actions are recorded here and in the log.
          </Empty>
        }
      />
    </>
  );
}
