import { looseNameOf } from "../../../broker/channel-name.ts";
import { type Data, isRefusal } from "../api/client.ts";
import { ChannelActions } from "../channels/actions.tsx";
import { Declaration, isDeclared, Settings } from "../channels/details.tsx";
import { Badges, Oldest } from "../channels/facts.tsx";
import {
  type Channel,
  type ChannelName,
  channelPath,
  destinationOf,
  keepsMessages,
  labelOf,
  mayIn,
  placeOf,
} from "../channels/names.ts";
import { MessageBrowser } from "../messages/browser.tsx";
import { Chart, useHistory } from "../parts/chart.tsx";
import { bytes, number } from "../parts/format.ts";
import { Empty, Heading, OutOfDate, Pending, Tile } from "../parts/layout.tsx";
import { List, useListing } from "../parts/list.tsx";
import { Badge, Figure, Since } from "../parts/text.tsx";
import { useAnswer } from "../state/answer.ts";
import { offers } from "../state/server.ts";
import { CONNECTION_COLUMNS } from "./connections.tsx";

/** A channel that nobody uses is not listed, but it can still be looked at and sent to. */
function unused({ pattern, name }: ChannelName): Channel {
  const kept = offers("local storage") ? 0 : null;
  const absent = {
    oldest_age_seconds: null,
    first_sequence: null,
    last_sequence: null,
    through: null,
    last_sent_at: null,
  };
  const quiet = {
    paused: false,
    consumers: 0,
    unsettled: 0,
    sent: 0,
    sent_bytes: 0,
    delivered: 0,
    expired: 0,
    refused: 0,
  };
  const undeclared = {
    lifetime: null,
    bindings: [],
    owner: null,
    unused_since: null,
    max_unused_ms: null,
    settings: {},
  };
  const figures = { depth: kept, bytes: kept, delayed: kept, send_rate: 0, deliver_rate: 0 };
  return {
    pattern,
    name,
    vhost: placeOf(name).vhost,
    kind: "ordinary",
    ...figures,
    ...absent,
    ...quiet,
    ...undeclared,
  };
}

function Tiles({ of }: { of: Channel }) {
  const { pattern, delayed, expired, last_sent_at } = of;
  const notes = [of.bytes !== null && bytes(of.bytes), delayed && `${number(delayed)} more delayed`];
  return (
    <dl class="tiles">
      {keepsMessages(of) && (
        <>
          <Tile label="Depth" note={notes.filter(Boolean).join(", ")}>
            <Figure of={of.depth} />
          </Tile>
          <Tile label="Oldest message">
            <Oldest of={of} />
          </Tile>
        </>
      )}
      <Tile label="Consumers" note={pattern === "queues" && `${number(of.unsettled)} unsettled`}>
        <Figure of={of.consumers} />
      </Tile>
      <Tile label="Sent" note={last_sent_at && ["last ", <Since key="time" time={last_sent_at} />]}>
        <Figure of={of.sent} />
      </Tile>
      <Tile label="Delivered" note={expired > 0 && `${number(expired)} expired`}>
        <Figure of={of.delivered} />
      </Tile>
    </dl>
  );
}

function Charts(channel: ChannelName) {
  const history = useHistory<Data<"ChannelHistory">>(`${channelPath(channel)}/history`);
  return (
    <div class="columns">
      <Chart title="Messages per second" history={history} lines={["send_rate", "deliver_rate"]} />
      {keepsMessages(channel) && (
        <Chart
          title="Depth"
          history={history}
          lines={channel.pattern === "queues" ? ["depth", "unsettled"] : ["depth"]}
        />
      )}
    </div>
  );
}

function Subscribers({ pattern, name }: ChannelName) {
  const listing = useListing<Data<"Connections">>({
    path: "connections",
    adjust: (query) => ({ ...query, pattern, channel: name, order: "unsettled" }),
  });
  return (
    <List
      of={listing}
      title="Subscribers"
      columns={CONNECTION_COLUMNS}
      rowsOf={(data) => data.connections}
      keyOf={(row) => row.id}
      whenEmpty={<Empty title="No client subscribes to this name">Wildcard subscribers are not listed here.</Empty>}
    />
  );
}

export function ChannelPage(wanted: ChannelName) {
  const { data, error } = useAnswer<Channel>(channelPath(wanted));
  const isUnused = isRefusal(error, 404);
  const channel = isUnused ? unused(wanted) : data;
  const about = (
    <span class="inline">
      {channel && <Badges of={channel} />}
      {isUnused && <Badge>Not in use</Badge>}
      {channel && channel.vhost !== "/" && <Badge>Virtual host {channel.vhost}</Badge>}
      <code>{looseNameOf(destinationOf(wanted))}</code>
    </span>
  );
  return (
    <>
      <Heading title={labelOf(wanted)} about={about}>
        {channel && <ChannelActions channel={channel} isListed={data !== undefined} />}
      </Heading>
      {channel ? (
        <>
          <OutOfDate data={data} error={error} />
          <Tiles of={channel} />
          {isDeclared(channel) && <Declaration {...channel} />}
          {keepsMessages(channel) && mayIn(channel, "inspect") && <MessageBrowser channel={channel} />}
          <Charts {...wanted} />
          <Subscribers {...wanted} />
          {wanted.pattern !== "events" && <Settings {...wanted} />}
        </>
      ) : (
        <div class="card">
          <Pending error={error} />
        </div>
      )}
    </>
  );
}
