// What a channel is for, as far as its name and its declaration tell.

import { ANY_SEGMENTS, DURABLE_PREFIX, hasOwnPrefix, isTemporary, localNameOf } from "../../broker/channel.ts";
import type { ChannelInfo } from "../../broker/management/channel-manager.ts";
import { type Declaration, ORDINARY_QUEUE } from "../../broker/queues/declarations.ts";
import { asWritten } from "../../broker/selector/selector.ts";
import { shownNameOf } from "../../broker/shown-name.ts";
import { VIRTUAL_TOPIC_QUEUE } from "../../profiles/shared/names.ts";
import { isoTime } from "../http/envelope.ts";
import type { ChannelPurpose, Shape } from "../shapes/index.ts";

type PurposeFields = Shape<typeof ChannelPurpose>;

const UNBOUND_KINDS = { kept: "ordinary", consumers: "auto-delete queue", connection: "exclusive queue" } as const;

/** Another gateway's temporary queue, or any temporary topic, is known only by its name. */
const TEMPORARY: Declaration = { lifetime: "connection", bindings: [] };

function kindOf({ pattern, name }: ChannelInfo, { lifetime, bindings }: Declaration): PurposeFields["kind"] {
  if (isTemporary(name) && pattern === "events") return "temporary topic";
  if (isTemporary(name) && pattern === "queues") return "temporary queue";
  if (bindings.length === 0) return UNBOUND_KINDS[lifetime];
  if (lifetime !== "kept") return "shared subscription";
  return VIRTUAL_TOPIC_QUEUE.test(localNameOf(name)) ? "virtual topic queue" : "durable subscription";
}

export function describePurpose(channel: ChannelInfo, declared: Declaration | undefined): PurposeFields {
  const declaration = declared ?? (isTemporary(channel.name) ? TEMPORARY : ORDINARY_QUEUE);
  return {
    kind: kindOf(channel, declaration),
    lifetime: channel.pattern === "queues" ? declaration.lifetime : null,
    bindings: declaration.bindings.map(({ topic, selector }) => ({
      topic: shownNameOf(topic).replaceAll(ANY_SEGMENTS, "#"),
      selector: asWritten(selector) || null,
    })),
    owner: (hasOwnPrefix(channel.name, DURABLE_PREFIX) && declaration.owner) || null,
    unused_since: channel.unusedSince === undefined ? null : isoTime(channel.unusedSince),
    max_unused_ms: declaration.maxUnusedMs ?? null,
    settings: { ...declaration.settings },
  };
}
