// Listing, creating and deleting channels. A caller sees only the channels that it may read or write.
import type { MessageInitShape } from "@bufbuild/protobuf";
import type {
  QueueInfoSchema,
  QueuesInfoRequest,
  QueuesInfoResponseSchema,
  Request,
} from "../../../../gen/kubemq_pb.ts";
import { holdsDelayedEvents } from "../../../broker/channel.ts";
import type { ChannelInfo, ChannelQuery } from "../../../broker/management/channel-manager.ts";
import type { Pattern } from "../../../broker/message.ts";
import { invalid } from "../../framing.ts";
import { channelTypeOf } from "../../protocol.ts";
import type { MethodContext } from "../calls/methods.ts";
import { nanosecondsOf, type ResponseFields } from "../convert.ts";
import { errorFields, kubemqError } from "../errors.ts";
import { checkChannel } from "../validation.ts";

/** The most channels in a list. With names of ordinary length, that fits the 4 MiB that SDKs accept. */
const MAX_LISTED = 10_000;
const MAX_NAMED_QUEUES = 1000;
const PATTERNS_BY_TYPE: ReadonlyMap<string, Pattern> = new Map(
  (["events", "store", "queues", "commands", "queries"] as const).map((pattern) => [channelTypeOf(pattern), pattern]),
);

export async function manageChannels(request: Request, context: MethodContext): Promise<ResponseFields> {
  const Timestamp = nanosecondsOf(context.clock.now());
  try {
    return { Executed: true, Timestamp, Body: await manage(request, context) };
  } catch (error) {
    return { Executed: false, Timestamp, Error: errorFields(error).Error };
  }
}

export async function queuesInfo(
  request: QueuesInfoRequest,
  context: MethodContext,
): Promise<MessageInitShape<typeof QueuesInfoResponseSchema>> {
  const names = request.QueueName.split(";", MAX_NAMED_QUEUES + 1);
  if (names.length > MAX_NAMED_QUEUES) throw invalid(`QueueName holds more than ${MAX_NAMED_QUEUES} names`);
  const queries = request.QueueName === "" ? [{}] : [...new Set(names)].filter(Boolean).map((name) => ({ name }));
  const lists = await Promise.all(queries.map((query) => visibleChannels({ pattern: "queues", ...query }, context)));
  const Queues = lists.flat().map(queueInfoOf);
  const sum = (field: "Sent" | "Delivered" | "Waiting"): bigint =>
    Queues.reduce((total, queue) => total + (queue[field] ?? 0n), 0n);
  return {
    RefRequestID: request.RequestID,
    Info: {
      TotalQueue: Queues.length,
      Sent: sum("Sent"),
      Delivered: sum("Delivered"),
      Waiting: sum("Waiting"),
      Queues,
    },
  };
}

async function manage({ Metadata: operation, Tags }: Request, context: MethodContext): Promise<Uint8Array | undefined> {
  const { channel_type: type = "", channel = "", channel_search: search = "" } = Tags;
  const pattern = PATTERNS_BY_TYPE.get(type);
  if (!pattern) throw invalid(`the tag channel_type must be one of ${[...PATTERNS_BY_TYPE.keys()].join(", ")}`);
  if (operation === "list-channels") {
    const matches = patternOf(search);
    const channels = await visibleChannels(matches || !search ? { pattern } : { pattern, search }, context, matches);
    return Buffer.from(JSON.stringify(channels.map((info) => listItemOf(info, type))));
  }
  if (operation !== "create-channel" && operation !== "delete-channel") {
    throw invalid("Metadata must be create-channel, delete-channel or list-channels");
  }
  checkChannel(channel);
  context.caller.require("write", pattern, channel);
  if (context.caller.principal.permissions()?.lackOnName("configure", channel)) throw kubemqError(412);
  const destroys = operation === "delete-channel" && (pattern === "queues" || pattern === "store");
  if (destroys) context.caller.require("read", pattern, channel);
  await context.broker.channels[operation === "create-channel" ? "create" : "delete"](pattern, channel);
  return undefined;
}

async function visibleChannels(
  query: Pick<ChannelQuery, "pattern" | "search" | "name">,
  { broker, call, caller }: MethodContext,
  matches?: (name: string) => boolean,
): Promise<ChannelInfo[]> {
  const visible: ChannelInfo[] = [];
  for (let offset = 0; visible.length < MAX_LISTED && !call.stopped; offset += MAX_LISTED) {
    const { channels, total } = await broker.channels.list({ ...query, offset, limit: MAX_LISTED });
    for (const info of channels) {
      if (holdsDelayedEvents(info.name) || (matches && !matches(info.name))) continue;
      if (caller.may("read", info.pattern, info.name) || caller.may("write", info.pattern, info.name))
        visible.push(info);
    }
    if (offset + MAX_LISTED >= total) break;
  }
  return visible.slice(0, MAX_LISTED);
}

function waitingIn(info: ChannelInfo): number {
  return info.pattern === "queues" ? Math.max((info.depth ?? 0) - info.unsettled, 0) : 0;
}

/** The Python SDK fails if a figure is missing, so the figures that we do not keep are sent as 0. */
function listItemOf(info: ChannelInfo, type: string): object {
  const none = { messages: 0, volume: 0, responses: 0, waiting: 0, expired: 0, delayed: 0 };
  const backlog = { waiting: waitingIn(info), expired: info.expired, delayed: info.delayed ?? 0 };
  return {
    name: info.name,
    type,
    lastActivity: info.lastSentAt ?? 0,
    isActive: info.consumers > 0,
    incoming: { ...none, ...backlog, messages: info.sent, volume: info.sentBytes },
    outgoing: { ...none, ...backlog, messages: info.delivered },
  };
}

function queueInfoOf(info: ChannelInfo): MessageInitShape<typeof QueueInfoSchema> {
  return {
    Name: info.name,
    Messages: BigInt(info.depth ?? 0),
    Bytes: BigInt(info.bytes ?? 0),
    FirstSequence: BigInt(info.firstSequence ?? 0),
    LastSequence: BigInt(info.lastSequence ?? 0),
    Sent: BigInt(info.sent),
    Delivered: BigInt(info.delivered),
    // KubeMQ counts a message as waiting until it is acknowledged.
    Waiting: BigInt(info.depth ?? 0),
    Subscribers: BigInt(info.consumers),
  };
}

/** Enough for the longest name with every dot escaped. */
const MAX_PATTERN_LENGTH = 2048;

/**
 * Some SDKs document the search text as a substring, some as a wildcard and some as a regular expression. A client's
 * regular expression could stall the server, so only what needs no backtracking is supported: `*` or `.*`, `\.`, `^`
 * and `$`. Returns undefined for plain text, which the broker can search for by itself.
 */
export function patternOf(search: string): ((name: string) => boolean) | undefined {
  if (search.length > MAX_PATTERN_LENGTH || !/^\^|\*|\\\.|\$$/.test(search)) return undefined;
  const fromStart = search.startsWith("^");
  const toEnd = search.endsWith("$");
  const pieces = search
    .slice(fromStart ? 1 : 0, toEnd ? -1 : undefined)
    .split(/(?:(?<!\\)\.?\*|\*)+/)
    .map((piece) => piece.replaceAll("\\.", "."));

  const fits = (name: string): boolean => {
    let from = 0;
    for (const [index, piece] of pieces.entries()) {
      const at = toEnd && index === pieces.length - 1 ? name.length - piece.length : name.indexOf(piece, from);
      if (at < from || !name.startsWith(piece, at) || (fromStart && index === 0 && at > 0)) return false;
      from = at + piece.length;
    }
    return true;
  };
  // A name may itself contain `^`, `$` or a backslash, so the search text is also tried literally.
  return (name) => name.includes(search) || fits(name);
}
