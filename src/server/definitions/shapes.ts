// The parts of RabbitMQ's export, as its releases from 3.8 to 4.2 write them. Fields that are not listed are passed over.

import { z } from "zod";

export const MAX_FILE_MIB = 16;
/** The names that RabbitMQ makes up for its clients' queues. */
export const SERVER_NAMED = /^(amq\.gen-|(stomp|mqtt)-subscription-)/;

/** Whether the export has a queue only because a client was connected at the time. */
export function isOfConnectedClient({ name, auto_delete }: ExportEntry<"queues">): boolean {
  return auto_delete === true && SERVER_NAMED.test(name);
}

const name = z.string().min(1).max(255);
/** The export of a single virtual host does not name it. */
const vhost = name.default("/");
/** Erlang has one form for an empty table and an empty list, so older releases write `[]`. */
const table = z.preprocess(
  (given) => (given == null || (Array.isArray(given) && given.length === 0) ? {} : given),
  z.record(z.string(), z.unknown()),
);
const pattern = z.string();

export const POLICY = z.object({
  pattern,
  "apply-to": z.enum(["all", "queues", "classic_queues", "quorum_queues", "streams", "exchanges"]).default("all"),
  priority: z.number().default(0),
  definition: table,
});

/** In the order in which they are read, so that each part can refer to those before it. */
export const PARTS = {
  vhosts: z.object({ name, limits: table, metadata: table, default_queue_type: z.string().nullish() }),
  users: z.object({
    name,
    password: z.string().optional(),
    password_hash: z.string().nullish(),
    hashing_algorithm: z.string().nullish(),
    tags: z.union([z.string(), z.array(z.string())]).nullish(),
    limits: table,
  }),
  permissions: z.object({ user: name, vhost, configure: pattern, write: pattern, read: pattern }),
  parameters: z.object({ component: name, name, vhost, value: z.unknown() }),
  global_parameters: z.object({ name }),
  policies: POLICY.extend({ name, vhost }),
  exchanges: z.object({
    name: z.string().max(255),
    vhost,
    type: name,
    internal: z.boolean().optional(),
    auto_delete: z.boolean().optional(),
    arguments: table,
  }),
  topic_permissions: z.object({ user: name, vhost, exchange: z.string(), write: pattern, read: pattern }),
  queues: z.object({ name, vhost, type: name.optional(), auto_delete: z.boolean().optional(), arguments: table }),
  bindings: z.object({
    source: z.string(),
    vhost,
    destination: name,
    destination_type: z.enum(["queue", "exchange"]),
    routing_key: z.string().max(255).default(""),
    arguments: table,
  }),
};

export type Part = keyof typeof PARTS;
export type ExportEntry<P extends Part> = z.output<(typeof PARTS)[P]>;
export type AmqpTable = z.output<typeof table>;

/** The error names a field and never quotes its value, which could be a password. */
export function checked<T>(shape: z.ZodType<T>, given: unknown): T {
  const { data, error } = shape.safeParse(given);
  if (!error) return data;
  const [{ path, message }] = error.issues as [z.core.$ZodIssue];
  throw new Error([...path, message.replace(/^Invalid (input|option): /, "").toLowerCase()].join(": "));
}

export function tableOf(given: unknown): AmqpTable {
  return checked(table, given);
}
