import { z } from "zod";
import { count, time } from "./basics.ts";

export const Connection = z.object({
  id: z.string(),
  client_id: z.string(),
  given_id: z.string().describe('The `client-id` of its CONNECT, or an SDK\'s ClientID, or ""'),
  protocol: z.enum(["stomp", "grpc"]),
  username: z.string(),
  vhost: z.string(),
  protocol_version: z.string().describe('Of STOMP, or ""'),
  transport: z.string(),
  remote_addr: z.string(),
  connected_at: time,
  subscriptions: count,
  messages_in: count,
  messages_out: count,
  bytes_in: count,
  bytes_out: count,
  waiting_bytes: count,
  unsettled: count,
  dropped: count,
  ack_timeouts: count,
  not_acknowledging: z.boolean().describe("It takes queue messages and does not answer them"),
});
export const Connections = z.object({ connections: z.array(Connection), total: count });

export const ClosedConnection = Connection.extend({ closed_at: time, reason: z.string(), detail: z.string() });
export const ClosedConnections = z.object({ connections: z.array(ClosedConnection), total: count });

export const Subscription = z.object({
  id: z.string(),
  destination: z.string(),
  pattern: z.string(),
  channel: z.string().describe("What it reads: for a durable subscription, its queue"),
  ack: z.string(),
  unsettled: count,
  dropped: count,
});
export const ConnectionDetail = z.object({
  connection: z.union([ClosedConnection, Connection]),
  subscriptions: z.array(Subscription),
  total: count,
});
