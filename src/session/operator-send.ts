// A message from the management API is encoded as a SEND and read by the server's profile, so that its headers mean the
// same as a STOMP client's.
import { UNRESTRICTED } from "../access/policy/policy.ts";
import type { Send } from "../broker/broker.ts";
import { HOST_PREFIX, isOwn } from "../broker/channel.ts";
import type { Message, Pattern } from "../broker/message.ts";
import { encodeFrame } from "../codec/encoder.ts";
import { NO_BODY } from "../codec/frame.ts";
import { FrameParser } from "../codec/parser/parser.ts";
import type { SendCommand } from "../profiles/commands.ts";
import type { Feature } from "../profiles/features.ts";
import { exceedsBytes } from "../profiles/names/destination.ts";
import { PREFIXES } from "../profiles/names/prefixes.ts";
import { Postponed } from "../profiles/postponed.ts";
import { FrameReader } from "../profiles/reading/reader.ts";
import { type OperatorTarget, SendDraft } from "../profiles/reading/send.ts";
import { ProtocolError } from "../profiles/refusals.ts";
import { ConnectedClient } from "./client.ts";
import { messageOf, outgoingOf } from "./commands/send.ts";
import { explain } from "./errors.ts";
import type { SessionServices } from "./services.ts";

const OPERATOR = { id: "", clientId: "operator", givenId: "", remoteAddress: "" };
/** The caller has checked the operator's role in one virtual host, so no name may lead out of that. */
const WITHIN_HOST = { ...UNRESTRICTED, mayName: (channel: string) => !channel.startsWith(HOST_PREFIX) };
/** Generous, because escapes lengthen the headers. The caller has already checked their unescaped size. */
const MAX_HEAD_BYTES = 32 * 1024;

export interface OperatorSend {
  /** One for each destination. A command or a query is always alone. */
  readonly sends: readonly (Omit<Send, "pattern"> & { readonly pattern: Pattern; readonly message: Message })[];
  /** A command's or query's own timeout. */
  readonly timeoutMs: number | undefined;
  /** Warnings for the operator, such as a header that had no effect. */
  readonly notes: string[];
}

export function channelAsTarget(pattern: Pattern, channel: string): OperatorTarget {
  const [prefix] = PREFIXES[pattern];
  return { pattern, channel, text: prefix + channel, prefix, isLocal: false };
}

export async function readOperatorSend(
  services: SessionServices,
  target: OperatorTarget,
  headers: ReadonlyMap<string, string>,
  body: Uint8Array,
): Promise<OperatorSend> {
  const { profile, telemetry } = services;
  const parser = new FrameParser(
    { version: "1.2", maxHeadBytes: MAX_HEAD_BYTES },
    profile.vocabulary,
    (frame) => frame,
  );
  const [frame] = parser.push(encodeFrame({ command: "SEND", headers, body: NO_BODY }, "1.2"));
  if (!frame) throw explain(parser.failure, telemetry.log, OPERATOR.clientId);
  if (headers.has("transaction"))
    throw new ProtocolError("invalid header", "A transaction belongs to a STOMP connection; remove that header");
  frame.body = body;
  const ignored = new Set<string>();
  const note = ({ name, kind }: Feature): void => void (kind === "header" && ignored.add(name));
  const reader = new FrameReader(profile, {
    ...OPERATOR,
    version: "1.2",
    identity: "",
    note,
    subscriptionWith: () => undefined,
  });
  let command: SendCommand | undefined;
  while (!command) {
    try {
      command = new SendDraft(reader, frame).read(target);
    } catch (error) {
      if (!(error instanceof Postponed)) throw error;
      await error.until;
    }
  }
  refuseWhatNeedsConnection(command);

  const client = new ConnectedClient(OPERATOR, "1.2", WITHIN_HOST, services);
  const sends = command.destinations.map((to) => outgoingOf(to, messageOf(to, command, client), command, services));
  const channels = sends.map(({ message }) => message.channel).join(", ");
  const notes = [...ignored]
    .filter((name) => profile.listings.SEND.get(name)?.row.sets)
    .map((name) => `The header ${name} was passed on, and has no effect on ${channels}.`);
  const { destinationBytes } = profile.definition.limits;
  if (!("channel" in target && isOwn(target.channel)) && exceedsBytes(target.text, destinationBytes))
    notes.push(`STOMP clients cannot reach this name: their destinations end at ${destinationBytes} bytes.`);
  return { sends, timeoutMs: command.call?.timeoutMs, notes };
}

function refuseWhatNeedsConnection({ destinations, replyTo }: SendCommand): void {
  if (destinations.some(({ isLocal, pattern }) => isLocal || pattern === "reply"))
    throw new ProtocolError(
      "invalid destination",
      "That destination belongs to one STOMP connection, and only that one can name it",
    );
  if (replyTo)
    throw new ProtocolError(
      "invalid header",
      "A temporary reply-to belongs to a STOMP connection; name an ordinary queue",
    );
}
