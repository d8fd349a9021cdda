// Translates between a script's words and one playing's frames, so that two playings can be compared as text.
import { type Headers, LATER, LENGTH, SHORT, SOON } from "./script.ts";

const HOUR_MS = 3_600_000;
/** Ids, and wording. Only their presence is compared. */
const OWN_HEADERS = [
  "message-id",
  "ack",
  "session",
  "server",
  "scheduledJobId",
  "dlqDeliveryFailureCause",
  "_AMQ_ORIG_MESSAGE_ID",
  "__AMQ_CID",
];
/** The names that servers make up for temporary queues and subscriptions. What comes before them is compared. */
const MADE_UP_NAME = /(ID(:|\\c)|amq\.gen-|stomp-subscription-|_stompgate\.|[\da-f]{8}-[\da-f]{4}-).*/;

/** All are as long, because some limits count bytes. They differ between runs, because a broker may outlive one. */
export const newTag = () => `Z${crypto.randomUUID().replace("-", "").slice(0, 10)}`;
export const tagIn = (text: string) => /Z[\da-f]{10}/.exec(text)?.[0];

export class PrivateNames {
  readonly tag = newTag();
  #shortMs: number;
  #placeholders = new Map<string, string>();

  constructor(shortMs: number) {
    this.#shortMs = shortMs;
  }

  body(word: string) {
    return word + this.tag;
  }

  fillIn(value: string, body: string) {
    if (value === LENGTH) return `${Buffer.byteLength(body)}`;
    const time = { [SHORT]: this.#shortMs, [SOON]: Date.now() + this.#shortMs, [LATER]: Date.now() + HOUR_MS }[value];
    if (typeof time !== "number") return value.replace(/orders|mail/g, `$&${this.tag}`);
    this.#placeholders.set(`${time}`, value);
    return `${time}`;
  }

  strip(text: string) {
    return text.replaceAll(this.tag, "");
  }

  comparable(headers: Headers, body = ""): Headers {
    const entries = Object.entries(headers).map(([name, value]) => {
      if (OWN_HEADERS.includes(name)) return [name, "<own>"];
      if (name === "content-length" && Number(value) === Buffer.byteLength(body)) return [name, LENGTH];
      // A server's own time can fall on the same millisecond as one of the script's.
      const placeholder = /timestamp|ACTUAL_EXPIRY/i.test(name) ? undefined : this.#placeholders.get(value);
      return [name, placeholder ?? nearNow(value) ?? this.strip(value).replace(MADE_UP_NAME, "<made up>")];
    });
    return Object.fromEntries(entries.sort(([one], [other]) => (one < other ? -1 : 1)));
  }
}

function nearNow(value: string) {
  if (Math.abs(Number(value) - Date.now()) < 24 * HOUR_MS) return "<time>";
  if (Math.abs(Number(value) * 1000 - Date.now()) < 24 * HOUR_MS) return "<time in seconds>";
}
