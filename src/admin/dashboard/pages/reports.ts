import type { Data } from "../api.ts";
import { channelLink, readDestination } from "../channel-facts.ts";
import { h, update } from "../dom.ts";
import { dateTime, number } from "../format.ts";
import { badge, connectionLink, heading, muted, type Page, since, type Tone } from "../parts.ts";
import { List, type ListOptions } from "../table.ts";

const OUTCOME_TONES = { ignored: "warn", refused: "bad", defaulted: "plain" } as const;

function report<Answer extends { total: number }, Row>(
  title: string,
  about: string,
  options: ListOptions<Answer, Row>,
): Page {
  const list = new List(options);
  return { title, content: [heading(title, about), list.element], refresh: () => list.refresh() };
}

function subjectOf({ kind, connection_id, client_id, destination }: Data<"Warning">): HTMLElement {
  const note = (text: string): HTMLElement => h("small", { class: "name", title: text }, text);
  if (kind === "unused subscription") {
    const queue = channelLink({ pattern: "queues", name: readDestination(destination).name });
    return h("div", {}, queue, note(client_id ? `made by ${client_id}` : "no consumer"));
  }
  const place = kind === "virtual hosts" ? `host ${destination}` : destination;
  return h("div", {}, connectionLink(connection_id, client_id), note(place));
}

export function warningsPage(): Page {
  return report<Data<"Warnings">, Data<"Warning">>(
    "Warnings",
    "Clients that are losing or repeating work, and the cure.",
    {
      path: "stomp/warnings",
      search: "Search by client or destination",
      columns: [
        {
          title: "Problem and cure",
          kind: "prose",
          cell: (row) => h("div", {}, h("strong", {}, row.problem), h("small", {}, row.cure)),
        },
        {
          title: "Client and destination",
          cell: subjectOf,
        },
        { title: "Times", kind: "number", cell: (row) => number(row.count) },
        { title: "Last", kind: "number", cell: (row) => since(row.last_at) },
      ],
      whenEmpty: ["No warnings", "Lost events, deliveries that time out and abandoned subscriptions would show here."],
      rowsOf: (answer) => answer.warnings,
      keyOf: (row) => `${row.kind} ${row.connection_id} ${row.destination}`,
    },
  );
}

function verdictView({ summary, profile, unserved }: Data<"Features">["verdict"]): HTMLElement {
  const tone = profile || unserved.length > 0 ? "warn" : "good";
  return h("p", { class: `banner ${tone}` }, h("strong", {}, "Verdict: "), summary);
}

export function compatibilityPage(): Page {
  const about = "Habits from ActiveMQ and RabbitMQ that clients have shown here, and what to do instead.";
  const verdict = h("div");
  const list = new List<Data<"Features">, Data<"Feature">>({
    path: "stomp/compatibility",
    search: "Search by feature or client",
    columns: [
      { title: "Feature", cell: (row) => h("code", { class: "name", title: row.name }, row.name) },
      { title: "Outcome", cell: (row) => badge(row.outcome, OUTCOME_TONES[row.outcome]) },
      { title: "What to do instead", kind: "prose", cell: (row) => row.advice },
      {
        title: "Used by",
        cell: (row) =>
          h("div", {}, ...row.clients.map((each) => h("div", {}, connectionLink(each.connection_id, each.client_id)))),
      },
      {
        title: "Times",
        kind: "number",
        cell: (row) => h("div", {}, number(row.count), h("small", {}, since(row.last_at))),
      },
    ],
    whenEmpty: [
      "Nothing ignored or refused",
      "No client has used a feature of another broker that works differently here.",
    ],
    rowsOf: (answer) => answer.features,
    keyOf: (row) => `${row.kind} ${row.name}`,
  });
  return {
    title: "Compatibility",
    content: [heading("Compatibility", about), verdict, list.element],
    refresh: async () => update(verdict, verdictView((await list.refresh()).verdict)),
  };
}

function toneOf(event: string): Tone {
  if (event.startsWith("operator.")) return "warn";
  return /\.(failure|denied|error|timeout)$/.test(event) ? "bad" : "plain";
}

export function auditPage(): Page {
  const facts = ({ fields }: Data<"AuditRecord">): HTMLElement[] =>
    Object.entries(fields).flatMap(([name, value]) =>
      value === "" ? [] : h("span", {}, muted(`${name} `), String(value)),
    );
  return report<Data<"AuditRecords">, Data<"AuditRecord">>("Audit", "Recent logins, refusals and operator actions.", {
    path: "audit",
    search: "Search by event, client or anything else",
    columns: [
      { title: "Time", cell: (row) => muted(dateTime(row.time)) },
      { title: "Event", cell: (row) => badge(row.event, toneOf(row.event)) },
      { title: "Details", kind: "prose", cell: (row) => h("div", { class: "facts" }, ...facts(row)) },
    ],
    whenEmpty: [
      "Nothing has happened yet",
      "Connections, refusals and operator actions are recorded here and in the log.",
    ],
    rowsOf: (answer) => answer.events,
    keyOf: (row) => String(row.id),
  });
}
