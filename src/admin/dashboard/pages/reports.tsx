import { readDestination } from "../../../profiles/names/prefixes.ts";
import type { Data } from "../api/client.ts";
import { ChannelLink } from "../channels/facts.tsx";
import { labelOf } from "../channels/names.ts";
import { abridged, dateTime, number } from "../parts/format.ts";
import { Banner, Empty, Heading, type Tone } from "../parts/layout.tsx";
import { List, useListing } from "../parts/list.tsx";
import type { Column } from "../parts/table.tsx";
import { Badge, ConnectionLink, Muted, Since } from "../parts/text.tsx";
import { nameOf } from "./connections.tsx";

const OUTCOME_TONES = { ignored: "warn", refused: "bad", defaulted: "plain" } as const;

const CLIENTS_SHOWN = 5;

function Client(client: Data<"NamedClient">) {
  return (
    <div class="client">
      <ConnectionLink id={client.connection_id} name={nameOf(client)} />
      {nameOf(client) !== client.client_id && <Muted> as {abridged(client.client_id, 40)}</Muted>}
    </div>
  );
}

function Subject(warning: Data<"Warning">) {
  const { kind, client_id, destination } = warning;
  const isQueue = kind === "unused subscription";
  const note = !isQueue ? destination : client_id ? `made by ${client_id}` : "no consumer";
  return (
    <>
      {isQueue ? (
        <ChannelLink pattern="queues" name={readDestination(destination).rest.replaceAll("/", ".")} />
      ) : (
        <Client {...warning} />
      )}
      <small class="name" title={note}>
        {abridged(note)}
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
    cell: ({ clients }) => (
      <>
        {clients.slice(-CLIENTS_SHOWN).map((each) => (
          <Client key={each.connection_id} {...each} />
        ))}
        {clients.length > CLIENTS_SHOWN && (
          <small>and {clients.length - CLIENTS_SHOWN} more, which a search finds</small>
        )}
      </>
    ),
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
    title: "Who",
    // A client chooses its `given_id`, which must not pass for a login.
    cell: ({ fields: { operator, given_id, identity, client_id = identity } }) => (
      <span class="name">
        {abridged(String(operator ?? given_id ?? client_id ?? ""))}
        {!operator && given_id && given_id !== client_id && <Muted> as {abridged(String(client_id), 40)}</Muted>}
      </span>
    ),
  },
  {
    title: "Details",
    kind: "prose",
    cell: ({ fields }) => (
      <div class="facts">
        {Object.entries(fields)
          .filter(([name, value]) => value !== "" && name !== "operator")
          .map(([name, value]) => (
            <span key={name}>
              <Muted>{name}</Muted>{" "}
              {name === "channel" || name === "to" ? labelOf({ name: String(value) }) : String(value)}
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
      <Heading title="Audit" about="What operators have done, and recent logins and refusals." />
      {listing.data?.problem && <Banner tone="bad">Operators' actions may be missing: {listing.data.problem}</Banner>}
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
