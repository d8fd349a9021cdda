import { z } from "zod";
import { count, scalar, time } from "./basics.ts";

export const NamedClient = z.object({
  connection_id: z.string(),
  client_id: z.string(),
  given_id: z.string(),
  remote_addr: z.string(),
});
export const Occurrences = z.object({ count, first_at: time, last_at: time });

export const Warning = z.object({
  kind: z.string(),
  problem: z.string(),
  cure: z.string(),
  destination: z.string(),
  ...NamedClient.shape,
  ...Occurrences.shape,
});
export const Warnings = z.object({ warnings: z.array(Warning), total: count });

export const Feature = z.object({
  kind: z.string(),
  name: z.string(),
  outcome: z.enum(["ignored", "refused", "defaulted"]),
  advice: z.string(),
  clients: z.array(NamedClient.extend({ count })),
  ...Occurrences.shape,
});
const Verdict = z.object({
  summary: z.string(),
  profile: z
    .string()
    .nullable()
    .describe("The STOMPGATE_PROFILE that serves most of the features; null if none is needed"),
  settings: z.array(z.string()).describe("The settings that would do as well without a profile, if there are such"),
  unserved: z.array(z.string()).describe("The features that would still be ignored or refused"),
});
export const Features = z.object({ features: z.array(Feature), total: count, verdict: Verdict });

export const AuditRecord = z.object({ id: count, time, event: z.string(), fields: z.record(z.string(), scalar) });
export const AuditRecords = z.object({
  events: z.array(AuditRecord),
  total: count,
  problem: z.string().nullable().describe("Why operators' actions may be missing"),
});
