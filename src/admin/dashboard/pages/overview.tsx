import type { Data } from "../api/client.ts";
import { CHANNEL_COLUMNS } from "../channels/facts.tsx";
import { Chart, useHistory } from "../parts/chart.tsx";
import { bytes, counted, duration, number } from "../parts/format.ts";
import { Banner, Card, Empty, Heading, Tile } from "../parts/layout.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { Figure, Rate } from "../parts/text.tsx";
import { useAnswer } from "../state/answer.ts";
import { type Overview, secondsSince, server } from "../state/server.ts";
import { useSignal } from "../state/signal.ts";
import { GroupCard } from "./group.tsx";

type Protocol = keyof Overview["traffic_by_protocol"];

const DEEPEST_QUEUES = 8;
const QUEUE_COLUMNS = CHANNEL_COLUMNS.filter(({ title }) => title !== "Pattern");
const PROTOCOLS: Record<Protocol, string> = { stomp: "STOMP", grpc: "gRPC", api: "API and dashboard" };

function Tiles({ now, history }: { now: Overview; history: Data<"History"> | undefined }) {
  const { traffic, max_connections, dropped_events, delayed } = now;
  const dropped = dropped_events > 0 && <span class="alarming">{number(dropped_events)} dropped</span>;
  const refused = traffic.refused > 0 && <span class="alarming">, {number(traffic.refused)} refused</span>;
  return (
    <dl class="tiles">
      <Tile
        label="Connections"
        note={
          max_connections
            ? `STOMP ${number(now.traffic_by_protocol.stomp.connections)} of ${number(max_connections)}`
            : "no limit"
        }
      >
        <Figure of={traffic.connections} />
      </Tile>
      <Tile label="In per second" note={[`${number(traffic.sent)} in all`, refused]}>
        <Rate of={history?.send_rate.at(-1)} />
      </Tile>
      <Tile label="Out per second" note={dropped || `${number(traffic.delivered)} in all`}>
        <Rate of={history?.deliver_rate.at(-1)} />
      </Tile>
      <Tile
        label="Queued"
        note={delayed ? `${number(delayed)} more delayed` : `${number(now.redeliveries)} redelivered`}
      >
        <Figure of={now.queued} />
      </Tile>
      <Tile
        label="Dead letters"
        note={now.dead_letters ? <a href="#/channels?search=dlq.&pattern=queues">in dlq queues</a> : "in dlq queues"}
      >
        <Figure of={now.dead_letters} alarming />
      </Tile>
      <Tile label="Buffered" note={`of ${bytes(now.max_buffered_bytes)}`}>
        <Figure of={now.buffered_bytes} format={bytes} />
      </Tile>
    </dl>
  );
}

function DeepestQueues() {
  const { data, error } = useAnswer<Data<"Channels">>("channels", {
    pattern: "queues",
    order: "depth",
    limit: DEEPEST_QUEUES,
  });
  const none = (
    <Empty title="No queues yet">{"A queue appears when a client sends or subscribes to /queue/<name>."}</Empty>
  );
  return (
    <Card title="Deepest queues">
      <Table
        columns={QUEUE_COLUMNS}
        rows={data?.channels}
        error={error}
        limit={DEEPEST_QUEUES}
        keyOf={(row) => row.name}
        whenEmpty={none}
      />
    </Card>
  );
}

function Protocols({ of }: { of: Overview["traffic_by_protocol"] }) {
  const figure = (title: string, name: keyof Overview["traffic"]): Column<Protocol> => ({
    title,
    kind: "number",
    cell: (protocol) => <Figure of={of[protocol][name]} />,
  });
  const columns: Column<Protocol>[] = [
    { title: "Protocol", cell: (protocol) => PROTOCOLS[protocol] },
    figure("Connections", "connections"),
    figure("In", "sent"),
    figure("Refused", "refused"),
    figure("Out", "delivered"),
    figure("Settled", "settled"),
  ];
  return (
    <Card title="Traffic since the start">
      <Table columns={columns} rows={Object.keys(PROTOCOLS) as Protocol[]} keyOf={String} />
    </Card>
  );
}

function Traffic({ now }: { now: Overview }) {
  const history = useHistory<Data<"History">>("history");
  return (
    <>
      <Tiles now={now} history={history.error ? undefined : history.data} />
      <div class="columns">
        <Chart title="Messages per second" history={history} lines={["send_rate", "deliver_rate", "settle_rate"]} />
        <Chart title="Queue depth" history={history} lines={["queued", "dead_letters"]} />
      </div>
      <DeepestQueues />
      <Protocols of={now.traffic_by_protocol} />
    </>
  );
}

export function OverviewPage() {
  const { overview: now } = useSignal(server);
  if (!now) return null;
  const facts = [
    now.backend === "embedded" ? "Embedded broker" : "Gateway to KubeMQ",
    now.runtime,
    `up ${duration(secondsSince(now.started_at))}`,
    now.data_bytes !== null && `${bytes(now.data_bytes)} of data`,
    now.free_disk_bytes !== null && `${bytes(now.free_disk_bytes)} free`,
    now.operator.role === null && "The totals and charts are of all virtual hosts",
  ];
  return (
    <>
      <Heading title="Overview" about={facts.filter(Boolean).join(" · ")}>
        {now.recent_warnings > 0 && (
          <Banner tone="warn">
            <a href="#/warnings">{counted(now.recent_warnings, "warning")} in the last five minutes</a>
          </Banner>
        )}
      </Heading>
      {now.group && <GroupCard group={now.group} />}
      {now.group?.role !== "standby" && <Traffic now={now} />}
    </>
  );
}
