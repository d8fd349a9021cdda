// Draws a virtual host's exchanges in columns, each to the right of those that feed it, and its queues in the last.
import type { Data } from "../api/client.ts";
import { number } from "../parts/format.ts";
import { Empty } from "../parts/layout.tsx";
import { indexIn } from "../parts/text.tsx";
import { channelPath, labelOf } from "./names.ts";

const [WIDTH, HEIGHT, GAP, ROW, MARGIN] = [180, 44, 150, 56, 16];
const MAX_EDGES = 150;
const MAX_COLUMNS = 4;
const LABEL_LENGTH = 22;

interface GraphProps {
  readonly routing: Data<"Routing">;
  /** The part to pick out. */
  readonly route: Data<"Route"> | undefined;
  readonly search: string;
}

function clipped(text: string): string {
  return text.length > LABEL_LENGTH ? `${text.slice(0, LABEL_LENGTH - 1)}…` : text;
}

/** One edge stands for all the bindings between two nodes. A node's id is its kind and its name. */
function edgesOf({ bindings, exchanges }: Data<"Routing">): { from: string; to: string; keys: string[] }[] {
  const alternates = exchanges.flatMap(({ name, alternate }) =>
    alternate === null
      ? []
      : { source: name, destination: alternate, destination_type: "exchange", key: "(alternate)" },
  );
  const edges = new Map<string, { from: string; to: string; keys: string[] }>();
  for (const { source, destination, destination_type, key } of [...bindings, ...alternates]) {
    const [from, to] = [`exchange ${source}`, `${destination_type} ${destination}`];
    const edge = edges.get(`${from}\n${to}`) ?? { from, to, keys: [] };
    if (key) edge.keys.push(key);
    edges.set(`${from}\n${to}`, edge);
  }
  return [...edges.values()];
}

export function RoutingGraph({ routing, route, search }: GraphProps) {
  const lit = new Set([
    ...(route?.exchanges ?? []).map((name) => `exchange ${name}`),
    ...(route?.queues ?? []).map((name) => `queue ${name}`),
  ]);
  const isLit = ({ from, to }: { from: string; to: string }): boolean => lit.has(from) && lit.has(to);
  const matches = (...texts: string[]): boolean => !search || texts.some((text) => indexIn(text, search) >= 0);
  const nameOf = (id: string): string => id.slice(id.indexOf(" ") + 1);
  const found = edgesOf(routing).filter(({ from, to, keys }) => matches(nameOf(from), nameOf(to), ...keys));
  const edges = (
    found.length > MAX_EDGES ? found.toSorted((a, b) => Number(isLit(b)) - Number(isLit(a))) : found
  ).slice(0, MAX_EDGES);
  const loose = routing.exchanges.filter(
    ({ name, unroutable }) => (unroutable > 0 || !name.startsWith("amq.")) && matches(name),
  );
  const ids = [
    ...edges.flatMap(({ from, to }) => [from, to]),
    ...loose.slice(0, MAX_EDGES).map(({ name }) => `exchange ${name}`),
  ];
  const columns = new Map(ids.map((id) => [id, 0]));
  if (columns.size === 0)
    return (
      <Empty title="Nothing is bound">
        Bindings come from STOMPGATE_DEFINITIONS_FILE, and from durable subscriptions.
      </Empty>
    );
  // Exchanges may be bound in a cycle, so the number of columns has a limit.
  for (let pass = 0; pass < MAX_COLUMNS; pass++)
    for (const { from, to } of edges)
      columns.set(to, Math.min(Math.max(columns.get(to) ?? 0, (columns.get(from) ?? 0) + 1), MAX_COLUMNS));
  const last = Math.max(...[...columns].map(([id, column]) => (id.startsWith("queue") ? 0 : column))) + 1;
  // Each exchange has a row to itself, so that no edge runs behind a node and seems to start there.
  let [exchanges, queues] = [0, 0];
  const places = new Map(
    [...columns].map(([id, depth]) => {
      const [column, row] = id.startsWith("queue") ? [last, queues++] : [depth, exchanges++];
      return [id, { x: MARGIN + column * (WIDTH + GAP), y: MARGIN + row * ROW }];
    }),
  );
  const [width, height] = [2 * MARGIN + WIDTH + last * (WIDTH + GAP), 2 * MARGIN + Math.max(exchanges, queues) * ROW];
  const noteOf = (id: string): string => {
    const exchange = routing.exchanges.find(({ name }) => id === `exchange ${name}`);
    if (exchange)
      return exchange.type + (exchange.unroutable > 0 ? ` · ${number(exchange.unroutable)} unroutable` : "");
    const deadLetters = routing.queues.find(({ name }) => id === `queue ${name}`)?.dead_letter_exchange;
    return id.startsWith("exchange")
      ? "not declared"
      : deadLetters
        ? clipped(`queue · dead to ${deadLetters}`)
        : "queue";
  };
  return (
    <div class="scroller">
      <svg class="graph" aria-label="Bindings" width={width} viewBox={`0 0 ${width} ${height}`}>
        {edges.map((edge) => {
          const [a, b] = [places.get(edge.from), places.get(edge.to)];
          if (!a || !b) return null;
          const [x, y, endY, keys] = [a.x + WIDTH, a.y + HEIGHT / 2, b.y + HEIGHT / 2, edge.keys.join(", ")];
          const [turn, bend] = [Math.max(x, b.x - GAP), b.x - GAP / 3];
          return (
            <g key={edge.from + edge.to} class={isLit(edge) ? "lit" : undefined}>
              <title>{`${edge.from} to ${edge.to}: ${keys}`}</title>
              <path
                d={`M${x} ${y}H${turn}C${turn + 50} ${y} ${bend - 50} ${endY} ${bend} ${endY}H${b.x}l-6 -4m0 8l6 -4`}
              />
              {edges.filter(({ to }) => to === edge.to).length === 1 && (
                <text x={b.x - 10} y={endY - 5} class="key">
                  {clipped(keys)}
                </text>
              )}
            </g>
          );
        })}
        {[...places].map(([id, { x, y }]) => {
          const queue = id.startsWith("queue") ? ({ pattern: "queues", name: nameOf(id) } as const) : undefined;
          return (
            <a key={id} href={queue && `#/${channelPath(queue)}`} class={lit.has(id) ? "lit" : undefined}>
              <title>
                {[
                  id,
                  ...edges.flatMap(({ from, to, keys }) =>
                    to === id ? `from ${nameOf(from)}: ${keys.join(", ")}` : [],
                  ),
                ].join("\n")}
              </title>
              <rect x={x} y={y} width={WIDTH} height={HEIGHT} rx={queue ? 4 : HEIGHT / 2} />
              <text x={x + 16} y={y + 19}>
                {clipped(queue ? labelOf(queue) : nameOf(id))}
              </text>
              <text x={x + 16} y={y + 35} class="note">
                {noteOf(id)}
              </text>
            </a>
          );
        })}
      </svg>
      {found.length > MAX_EDGES && (
        <p class="bar muted">{`${MAX_EDGES} of ${number(found.length)} links are drawn. Search for the others.`}</p>
      )}
    </div>
  );
}
