import { z } from "zod";
import { ROLES } from "../../access/policy/roles.ts";
import { count, figure, scalar, time } from "./basics.ts";

export const Traffic = z.object({
  sent: count.describe("Messages, commands, queries and their answers taken in since the start"),
  refused: count.describe("Messages that were not taken in, as by a full queue or the policy"),
  delivered: count,
  settled: count.describe("Queue deliveries that have been answered, by the client or by automatic acknowledgement"),
  connections: count.describe("Open now"),
});
export const TrafficByProtocol = z.object({ stomp: Traffic, grpc: Traffic, api: Traffic });

export const Group = z.object({
  name: z.string().describe("The database and the schema"),
  role: z.enum(["active", "standby"]),
  term: z.string().nullable().describe("Drawn at each takeover; null while no server is known to hold the lease"),
  position: count.nullable().describe("The number of the journal's last commit"),
  journal_bytes: count.nullable().describe("What the snapshot and the commits since then take in PostgreSQL"),
  members: z.array(
    z.object({
      name: z.string().describe("Its host's name and its STOMP port"),
      version: z.string(),
      role: z.enum(["active", "standby", "rebuilding"]),
      lag: count.describe("Commits that it has yet to apply"),
      is_self: z.boolean(),
    }),
  ),
  set_aside: z.array(z.string()).describe("Subfolders of the data folder, with data that the journal may lack"),
  problem: z.string().nullable().describe("Why this server cannot follow or write the journal"),
});

export const Overview = z.object({
  operator: z.object({
    name: z.string().nullable().describe("Who is asking; null if nobody has to log in"),
    role: z.enum(ROLES).nullable().describe("Their role in the whole server"),
    vhosts: z.array(z.object({ name: z.string(), role: z.enum(ROLES) })).describe("Where they have a higher one"),
  }),
  version: z.string(),
  runtime: z.string(),
  backend: z.enum(["embedded", "kubemq"]),
  lacks: z.array(z.string()).describe("The features that this back end does not offer"),
  available: z.boolean(),
  draining: z.boolean(),
  group: Group.nullable().describe("null unless the server is in a group"),
  started_at: time,
  now: time,
  max_connections: count,
  vhosts: count.describe("How many virtual hosts there are"),
  queued: figure,
  dead_letters: figure,
  stored: figure,
  redeliveries: count,
  dropped_events: count,
  buffered_bytes: count,
  max_buffered_bytes: count,
  traffic: Traffic.describe("Of all protocols together"),
  traffic_by_protocol: TrafficByProtocol,
  delayed: figure,
  data_bytes: figure,
  free_disk_bytes: figure,
  recent_warnings: count.describe("Raised in the last five minutes"),
});

const series = z.array(z.number().nullable()).describe("A value for each of `times`; null where it was not known");
const timeline = { step_seconds: z.number(), times: z.array(z.number()).describe("Unix seconds, oldest first") };

export const History = z.object({
  ...timeline,
  send_rate: series,
  deliver_rate: series,
  settle_rate: series,
  queued: series,
  dead_letters: series,
});
export const ChannelHistory = z.object({
  ...timeline,
  send_rate: series,
  deliver_rate: series,
  depth: series,
  unsettled: series,
});

export const Setting = z.object({
  variable: z.string(),
  flag: z.string(),
  about: z.string(),
  value: z
    .union([scalar, z.array(z.string())])
    .nullable()
    .describe("A secret is hidden"),
  is_default: z.boolean(),
});
export const Settings = z.object({ settings: z.array(Setting) });
