import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { get, reasonOf, withQuery } from "../api/client.ts";
import { ChannelLink } from "../channels/facts.tsx";
import { type ChannelName, channelPath, labelOf, mayIn, PATTERN_LABELS } from "../channels/names.ts";
import { bytes, counted, dateTime, shortTime } from "../parts/format.ts";
import { type Pair, Pairs } from "../parts/layout.tsx";
import { Badge, ConnectionLink, Muted } from "../parts/text.tsx";
import { offers } from "../state/server.ts";
import { ActionButtons, DownloadButton, messagePath } from "./actions.tsx";
import { Content, Preview } from "./content.tsx";
import type { ListedMessage } from "./scan.ts";

const SHOWN_BYTES = 256 * 1024;
const USUAL_PRIORITY = 4;

export const CAUSES = {
  rejected: "Rejected",
  deliveries: "Too many deliveries",
  expired: "Expired",
  overflow: "Queue was full",
} as const;

export function isWaitingForTime({ state }: ListedMessage): boolean {
  return state === "delayed" || state === "retry";
}

function State({ of: { state, held_by, deliver_at } }: { of: ListedMessage }) {
  const time = deliver_at && shortTime(deliver_at);
  if (state === "held") return <Badge tone="good">{held_by ? `Held by ${held_by.client_id}` : "Held"}</Badge>;
  if (state === "delayed") return <Badge>{time ? `Delayed until ${time}` : "Delayed"}</Badge>;
  if (state === "retry") return <Badge tone="warn">{time ? `Retry at ${time}` : "Waiting for a retry"}</Badge>;
  return state && <Badge>Waiting</Badge>;
}

/** The second line of a row. */
function notesOf({ dead_letter: dead, priority, group, deliveries, reason, topic }: ListedMessage): string {
  const death = dead
    ? [
        `from ${labelOf({ name: dead.origin })}`,
        dead.cause && CAUSES[dead.cause],
        dead.attempts !== null && counted(dead.attempts, "attempt"),
      ]
    : [];
  const said = dead?.reason ?? reason;
  const notes = [
    ...death,
    priority !== null && priority !== USUAL_PRIORITY && `priority ${priority}`,
    group && `group ${group}`,
    deliveries && `delivered ${counted(deliveries, "time")}`,
    topic && `on ${labelOf({ name: topic })}`,
    said && `“${said}”`,
  ];
  return notes.filter(Boolean).join(" · ");
}

function factsOf(message: ListedMessage): Pair[] {
  const { dead_letter: dead, held_by, deliver_at, expires_at, priority, deliveries } = message;
  return [
    ["Sent", dateTime(message.timestamp) + (message.client_id ? ` by ${message.client_id}` : "")],
    ["Published on", message.topic && labelOf({ name: message.topic })],
    ["Held by", held_by && <ConnectionLink id={held_by.connection_id} name={held_by.client_id} />],
    ["Not delivered before", deliver_at && dateTime(deliver_at)],
    ["Expires", expires_at && dateTime(expires_at)],
    ["Priority", priority !== null && String(priority)],
    ["Group", message.group],
    ["Deliveries", deliveries !== null && (!dead || deliveries > 0) && String(deliveries)],
    ["Origin", dead && <ChannelLink pattern="queues" name={dead.origin} />],
    ["Died", dead?.at && dateTime(dead.at)],
    ["Cause", dead?.cause && CAUSES[dead.cause]],
    ["Reason", dead?.reason ?? message.reason],
    ["Attempts", dead?.attempts?.toString()],
  ];
}

interface MessageRowProps {
  readonly channel: ChannelName;
  readonly message: ListedMessage;
  readonly search: string | undefined;
  /** If the message has left the list and its row only keeps its place: the words that say why. */
  readonly absence?: string | false;
  /** For a list of several channels' messages. */
  readonly namesChannel?: boolean;
  readonly open: boolean;
  readonly checkbox?: ComponentChildren;
  onToggle(open: boolean): void;
}

function Opened({ channel, message, search, absence }: MessageRowProps) {
  const { sequence, timestamp, truncated } = message;
  const path = `${channelPath(channel)}/messages/${sequence}`;
  const [fuller, setFuller] = useState<{ message?: ListedMessage; problem?: string }>({});
  useEffect(() => {
    if (!truncated) return;
    const stop = new AbortController();
    get<ListedMessage>(withQuery(path, { timestamp, max_body_bytes: SHOWN_BYTES }), stop.signal).then(
      (message) => setFuller({ message }),
      (error) => setFuller({ problem: reasonOf(error) }),
    );
    return () => stop.abort();
  }, [path, timestamp, truncated]);

  const isQueue = channel.pattern === "queues";
  const [isDead, isWaiting] = [message.dead_letter !== null, isWaitingForTime(message)];
  return (
    <div class="content">
      <div class="actions">
        <DownloadButton path={messagePath(channel, message, "/body")} label="Download body" />
        {isQueue && !absence && mayIn(channel, "operate") && (
          <a class="button" href={withQuery(`#/${channelPath(channel)}/${sequence}`, { timestamp })}>
            Edit and send again
          </a>
        )}
        {offers("actions on single messages") && (
          <ActionButtons
            channel={channel}
            target={{ one: message }}
            actions={isQueue ? [isDead && "move-back", isWaiting && "deliver-now", "move", "discard"] : ["discard"]}
            enabled={!absence && message.state !== "held"}
            name={`message ${sequence}`}
          />
        )}
        {message.state === "held" && !absence && (
          <Muted>It cannot be changed until its consumer answers or is closed.</Muted>
        )}
      </div>
      <div class="message-parts">
        <div class="stack">
          <Content of={{ ...message, ...fuller.message }} search={search} />
          {fuller.problem && <p class="alarming">{fuller.problem}</p>}
        </div>
        <Pairs of={factsOf(message)} />
      </div>
    </div>
  );
}

export function MessageRow(props: MessageRowProps) {
  const { channel, message, search, absence, open, checkbox, namesChannel, onToggle } = props;
  const notes = notesOf(message);
  return (
    <div class={absence ? "message gone" : "message"}>
      {checkbox}
      <details open={open} onToggle={(event) => onToggle(event.currentTarget.open)}>
        <summary>
          {namesChannel && (
            <span class="name">
              <ChannelLink {...channel} search={search} />
              <small>{message.dead_letter ? "Dead letter" : PATTERN_LABELS[channel.pattern]}</small>
            </span>
          )}
          <span class="sequence">#{message.sequence}</span>
          <span class="gist">
            <Preview of={message} search={search} />
            {notes && <small title={notes}>{notes}</small>}
          </span>
          {absence ? <Badge tone="bad">{absence}</Badge> : <State of={message} />}
          <span class="muted size">{bytes(message.size)}</span>
          <time class="muted" dateTime={message.timestamp}>
            {shortTime(message.timestamp)}
          </time>
        </summary>
        {open && <Opened {...props} />}
      </details>
    </div>
  );
}
