import { AdmittedClient, type ClientNames } from "../access/clients/admitted-client.ts";
import type { Permission, Tenant } from "../access/gatekeeper.ts";
import type { Right } from "../access/policy/permissions.ts";
import type { Pattern } from "../broker/message.ts";
import { stamperFor, type Tags } from "../broker/tags.ts";
import type { Version } from "../codec/dialect.ts";
import { quote } from "../codec/frame.ts";
import type { Destination } from "../profiles/names/destination.ts";
import { ProtocolError } from "../profiles/refusals.ts";
import type { Operation } from "../telemetry/telemetry.ts";
import type { SessionServices } from "./services.ts";

const asSent = (tags: Tags): Tags => tags;

/** The client of a STOMP connection, from its handshake on. */
export class ConnectedClient extends AdmittedClient {
  readonly version: Version;
  /** Who it logged in as, or "". */
  readonly identity: string;
  /** Adds `stompgate-user` to the tags of a message from this client, if the server is set to. */
  readonly stamped: (tags: Tags) => Tags;

  constructor(
    names: ClientNames & { givenId: string },
    version: Version,
    principal: Tenant,
    { telemetry, settings }: SessionServices,
  ) {
    super(names, principal, telemetry);
    this.givenId = names.givenId;
    this.version = version;
    this.identity = principal.identity;
    // A stamper also searches for forged look-alikes of `stompgate-user`, which would slow every event. So with
    // stamping off no stamper runs, and `tagsOf` drops only a header of exactly that name.
    this.stamped = settings.stampUser ? stamperFor(principal.identity) : asSent;
  }

  /** Throws unless the policy and the permissions allow the action. */
  authorize(action: Permission, pattern: Pattern, { channel, text }: Pick<Destination, "channel" | "text">): void {
    const why = this.denialOf(action, pattern, channel);
    if (!why) return;
    const verb = action === "read" ? "subscribe" : "send";
    throw new ProtocolError("access denied", `This client may not ${verb} to ${quote(text)}: ${why}.`);
  }

  /** Throws unless the permissions give these rights on a queue that the frame declares. The policy has no say in that. */
  authorizeDeclaring(queue: string, ...rights: Right[]): void {
    const permissions = this.principal.permissions();
    for (const action of permissions ? rights : []) {
      const lack = permissions?.lackOnName(action, queue);
      if (!lack) continue;
      this.audit("access.denied", { action, pattern: "queues", channel: queue });
      throw new ProtocolError(
        "access denied",
        `This frame declares a queue, and the client's permissions lack ${lack}.`,
      );
    }
  }

  auditError(operation: Operation, { refusal, message }: ProtocolError): void {
    if (operation !== "send" && operation !== "subscribe") return;
    this.audit(operation === "send" ? "publish.error" : "subscription.error", { error: refusal, detail: message });
  }
}
