// Edit a message and send it again.
import { requireFeature } from "../../../broker/capabilities.ts";
import { holdsDelayedEvents } from "../../../broker/channel.ts";
import { refuse } from "../../http/envelope.ts";
import type { Routes } from "../../http/routes.ts";
import { copiesOf, Edit } from "../../messages/editing.ts";
import { findOne, queueParams, refuseHeld, sameMessage, sequence } from "../../messages/lookup.ts";
import { publish } from "../../messages/publishing.ts";
import type { AdminOptions } from "../../options.ts";
import { Resent } from "../../shapes/index.ts";

export function addResend(routes: Routes, options: AdminOptions): void {
  const { broker } = options;

  routes.json("POST /api/channels/queues/{name}/messages/{sequence}/resend", {
    summary: "Replace a message by a changed copy, in one commit. A dead letter's goes to where that came from",
    role: "operate",
    params: queueParams.extend({ sequence }),
    query: sameMessage,
    body: Edit,
    answer: Resent,
    async handle({ params: { name, sequence }, query, body: edit, operator, audit }) {
      if (holdsDelayedEvents(name)) refuse(400, "A delayed event cannot be edited. Discard it, and send another");
      if (!edit.keep_original) requireFeature(broker.capabilities, "actions on single messages");
      const found = await findOne(broker.channels, { pattern: "queues", name, sequence }, query);
      if (found.state === "held" && !edit.keep_original) refuseHeld(sequence, found);
      const { sends, notes } = await copiesOf(options, operator, found, edit);
      const isKept = sends.some(({ pattern, policy }) => pattern !== "events" && !policy?.nowOrNever);
      const discarded = isKept && !edit.keep_original;
      if (discarded && sends.length > 1)
        refuse(400, "Only one copy can replace the original. Name one destination, or keep the original");
      if (!isKept && !edit.keep_original)
        notes.push("The original was not discarded: the copy is not kept, and may have reached nobody.");
      const sent = await publish(options, audit, sends, discarded ? { name, sequence } : undefined);
      audit("resend", { channel: name, sequence, discarded });
      return { ...sent, notes, replaced: discarded };
    },
  });
}
