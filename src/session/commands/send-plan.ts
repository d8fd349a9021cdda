import type { Pattern, Tags } from "../../broker/message.ts";
import type { Headers } from "../../codec/frame.ts";
import type { ForeignFeature } from "../../telemetry/telemetry.ts";
import { type Destination, parseDestination } from "../destination.ts";
import { ProtocolError } from "../errors.ts";
import { foreignInSend } from "../foreign-features.ts";
import type { Link } from "../link.ts";
import { scheduleHeadersIn } from "../schedule.ts";
import { FRAME_HEADERS, METADATA_HEADER, REQUEST_HEADERS, tagsOf } from "../tags.ts";

/** What a SEND's headers mean. */
export interface SendPlan {
  readonly headers: Headers;
  readonly destination: Destination;
  readonly pattern: Pattern;
  readonly metadata: string;
  readonly tags: Tags;
  /** Roughly the memory that the tags and metadata take. */
  readonly headerBytes: number;
  /** The headers that delay the message or make it expire. */
  readonly schedule: readonly string[];
  readonly foreign: readonly ForeignFeature[];
}

/** Checks a connection's SEND headers. A producer mostly repeats itself, so the last plan is kept. */
export class SendPlanner {
  readonly #link: Link;
  #last: SendPlan | undefined;

  constructor(link: Link) {
    this.#link = link;
  }

  plan(headers: Headers): SendPlan {
    if (this.#last?.headers !== headers) this.#last = this.#make(headers);
    return this.#last;
  }

  #make(headers: Headers): SendPlan {
    const { defaultPattern, foreignHeaders } = this.#link.services.settings;
    const text = headers.get("destination");
    const destination =
      this.#last && this.#last.destination.text === text
        ? this.#last.destination
        : parseDestination(text, {
            defaultPattern,
            subscribing: false,
            noteForeign: (feature) => this.#link.noteForeign(feature),
          });
    const { pattern } = destination;
    if (pattern === "reply") {
      throw new ProtocolError(
        "invalid destination",
        "Nothing can be sent to /reply/: responders answer through KubeMQ's gRPC service.",
      );
    }
    const tags = tagsOf(headers, pattern === "commands" || pattern === "queries" ? REQUEST_HEADERS : FRAME_HEADERS);
    const metadata = headers.get(METADATA_HEADER) ?? "";
    let headerBytes = metadata.length;
    for (const [name, value] of tags) headerBytes += name.length + value.length;
    const schedule = pattern === "queues" ? scheduleHeadersIn(tags, foreignHeaders) : [];
    return {
      headers,
      destination,
      pattern,
      metadata,
      tags,
      headerBytes,
      schedule,
      foreign: foreignInSend(destination, tags, schedule),
    };
  }
}
