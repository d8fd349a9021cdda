// Operators' actions, in a store channel of the server's own. They last as its messages do: through a restart, a
// failover and a backup.
import { Buffer } from "node:buffer";
import { z } from "@hono/zod-openapi";
import { offers } from "../broker/capabilities.ts";
import { AUDIT_TRAIL, GATEWAYS_AUDIT_TRAIL } from "../broker/channel.ts";
import { BrokerError } from "../broker/errors.ts";
import type { StoredMessage } from "../broker/message.ts";
import { NO_TAGS } from "../broker/tags.ts";
import type { AuditRecord } from "../telemetry/audit.ts";
import type { LogFields } from "../telemetry/telemetry.ts";
import { isoTime } from "./http/envelope.ts";
import { lookUp, walk } from "./messages/lookup.ts";
import type { AdminOptions } from "./options.ts";
import * as shapes from "./shapes/index.ts";

/** For each kind of action in each virtual host, so that a flood cannot push out another kind's or another host's. */
export const MAX_KEPT_ACTIONS = 10_000;
const TRIM_EVERY = 1000;

const StoredRecord = shapes.AuditRecord.extend({ time: z.int().min(0).max(Date.UTC(9999)) });

type KeptAction = z.output<typeof StoredRecord> & { readonly sequence: number };

/** An SDK's program can write to a channel in KubeMQ, so a message there may be anything. */
function actionIn({ body, sequence }: StoredMessage): KeptAction[] {
  try {
    return [{ ...StoredRecord.parse(JSON.parse(Buffer.from(body).toString())), sequence }];
  } catch {
    return [];
  }
}

export class ActionRecord {
  readonly #options: AdminOptions;
  readonly #isLocal: boolean;
  readonly #channel: { readonly pattern: "store"; readonly name: string };
  /** The channel as far as it has been read, oldest first, and its last message then. */
  #known: KeptAction[] = [];
  #last: Pick<StoredMessage, "sequence" | "timestamp"> | undefined;
  #reading: Promise<unknown> = Promise.resolve();
  #added = 0;

  constructor(options: AdminOptions) {
    this.#options = options;
    this.#isLocal = offers(options.broker.capabilities, "local storage");
    this.#channel = { pattern: "store", name: this.#isLocal ? AUDIT_TRAIL : GATEWAYS_AUDIT_TRAIL };
  }

  /** Logs the action and stores it. If the store fails, the action is kept in memory, and this resolves to the cause. */
  async add(action: string, fields: LogFields): Promise<string | undefined> {
    const { broker, monitor } = this.#options;
    const record: AuditRecord = monitor.auditTrail.logAction(`operator.${action}`, fields);
    const body = Buffer.from(JSON.stringify(record));
    const message = { channel: this.#channel.name, metadata: "", tags: NO_TAGS, body };
    try {
      await broker.send({ pattern: "store", message })?.confirmation;
      if (this.#isLocal && this.#added++ % TRIM_EVERY === 0) void this.read();
      return undefined;
    } catch (error) {
      const cause = (error as Error).message;
      monitor.auditTrail.keep(record);
      monitor.log.error("An operator's action could not be stored in the audit trail", { cause });
      // KubeMQ's own policy may keep a gateway out of the channel, which must not make every action look failed.
      return error instanceof BrokerError && error.failure === "denied" ? undefined : cause;
    }
  }

  /** If the store cannot be read now, `problem` says why, and `actions` are those that were read before. */
  async read(): Promise<{ actions: readonly KeptAction[]; problem: string | null }> {
    const reading = this.#reading.then(() => this.#catchUp()).catch((error: Error) => error.message);
    this.#reading = reading;
    const problem = (await reading) ?? null;
    return { actions: this.#known, problem };
  }

  async #catchUp(): Promise<undefined> {
    const { broker } = this.#options;
    const { channels } = broker;
    if (!this.#isLocal && !broker.available) throw new Error("KubeMQ is not available");
    const last = this.#last;
    // KubeMQ deletes a channel that has been idle, and numbers it from 1 again.
    if (last && !(await lookUp(channels, { ...this.#channel, ...last }, isoTime(last.timestamp))))
      [this.#known, this.#last] = [[], undefined];
    for await (const { messages } of walk(channels, this.#channel, {}, Infinity, this.#last?.sequence)) {
      for (const { message } of messages) {
        this.#known.push(...actionIn(message));
        this.#last = { sequence: message.sequence, timestamp: message.timestamp };
      }
      await this.#trim();
    }
  }

  async #trim(): Promise<void> {
    const counts = new Map<string, number>();
    const excess = new Set<number>();
    const { hosts } = this.#options.hosts.definitions;
    for (const { event, fields, sequence } of this.#known.toReversed()) {
      const kind = hosts.has(fields.vhost as string) ? `${event} ${fields.vhost}` : event;
      counts.set(kind, (counts.get(kind) ?? 0) + 1);
      if ((counts.get(kind) as number) > MAX_KEPT_ACTIONS) excess.add(sequence);
    }
    if (excess.size === 0) return;
    this.#known = this.#known.filter(({ sequence }) => !excess.has(sequence));
    if (this.#isLocal) await this.#options.broker.channels.act("store", AUDIT_TRAIL, { kind: "discard" }, [...excess]);
  }
}
