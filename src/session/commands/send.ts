import { BrokerError } from "../../broker/errors.ts";
import type { Message } from "../../broker/message.ts";
import type { Frame } from "../../codec/frame.ts";
import { ProtocolError } from "../errors.ts";
import type { Link } from "../link.ts";
import { Stake } from "../receipts.ts";
import { policyFrom } from "../schedule.ts";
import type { SendPlan } from "./send-plan.ts";

export function send(link: Link, { headers, body }: Frame): void {
  const { broker } = link.services;
  const plan = link.sendPlanner.plan(headers);
  const { pattern, destination } = plan;
  link.authorize("write", pattern, destination);
  for (const feature of plan.foreign) link.noteForeign(feature);

  const message: Message = { channel: destination.channel, metadata: plan.metadata, tags: plan.tags, body };
  // The back end encodes a copy of it.
  const bytes = 2 * (body.length + plan.headerBytes);
  if (pattern === "events") link.receipts.waitFor(broker.publishEvent(message), Stake.message, bytes);
  else if (pattern === "queues") link.receipts.waitFor(enqueue(link, plan, message), Stake.message, bytes);
  else if (pattern === "store") link.receipts.waitFor(broker.storeEvent(message), Stake.message, bytes);
  else link.requests.start(pattern, message, headers);
  link.traffic.messagesIn++;
}

function enqueue({ services }: Link, { schedule, tags }: SendPlan, message: Message): Promise<void> {
  if (schedule.length === 0) return services.broker.enqueue(message);
  try {
    return services.broker.enqueue(message, policyFrom(tags, schedule, services.clock.now()));
  } catch (error) {
    if (!(error instanceof BrokerError) || error.failure !== "delay too long") throw error;
    throw new ProtocolError("invalid header", `Cannot honour ${schedule.join(" and ")}: ${error.message}`);
  }
}
