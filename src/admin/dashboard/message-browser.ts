import { perform, reasonOf } from "./actions.ts";
import { channelPath, type Data, download, get } from "./api.ts";
import type { Channel, ChannelName } from "./channel-facts.ts";
import { type Child, h, update } from "./dom.ts";
import { bytes, counted, dateTime, hexDump } from "./format.ts";
import { badge, button, empty, muted, pairs } from "./parts.ts";

const PAGE_MESSAGES = 20;
const PREVIEW_LENGTH = 160;

type Message = Data<"KeptMessage">;

/** Headers and body, of a kept message or of a response. */
export function contentView(content: Data<"Content">): Child[] {
  const headers = Object.entries(content.tags);
  if (content.metadata) headers.unshift(["kubemq-metadata", content.metadata]);
  const text = content.encoding === "utf8" ? content.body : hexDump(content.body);
  return [
    headers.length > 0 && pairs(headers),
    content.size > 0 ? h("pre", { tabindex: "0" }, text) : h("p", {}, muted("The body is empty.")),
    content.truncated && h("p", {}, muted(`This is the start of a body of ${bytes(content.size)}.`)),
  ];
}

/** Pages through a queue or store. It reads only when asked, so that a message stays put while someone studies it. */
export class MessageBrowser {
  readonly element: HTMLElement;
  readonly #path: string;
  readonly #body = h("div");
  readonly #newest = button("Newest", () => this.#turn([Math.max(this.#lastSequence - PAGE_MESSAGES, 0)]));
  readonly #previous = button("Previous", () => this.#turnBack());
  readonly #next = button("Next", () => this.#nextAfter !== null && this.#turn([...this.#starts, this.#nextAfter]));
  readonly #pager = h("footer", { hidden: true }, h("span"), this.#previous, this.#next);
  /** The `after` of each page on the way to this one. */
  #starts = [0];
  #nextAfter: number | null = null;
  #lastSequence = 0;

  constructor(channel: ChannelName) {
    this.#path = `${channelPath(channel)}/messages`;
    const toolbar = h(
      "header",
      {},
      h("h2", {}, "Messages"),
      button("Oldest", () => this.reload()),
      this.#newest,
    );
    this.element = h("section", { class: "card", "aria-label": "Messages" }, toolbar, this.#body, this.#pager);
  }

  /** Where the back end cannot tell the end, there is no way to jump to it. */
  follow({ last_sequence }: Channel): void {
    this.#lastSequence = last_sequence ?? 0;
    this.#newest.hidden = last_sequence === null;
  }

  reload(): Promise<void> {
    return this.#turn([0]);
  }

  #turnBack(): void {
    const [first = 0, second] = this.#starts;
    if (second !== undefined) void this.#turn(this.#starts.slice(0, -1));
    else if (first > 0) void this.#turn([Math.max(first - PAGE_MESSAGES, 0)]);
  }

  async #turn(starts: number[]): Promise<void> {
    this.#starts = starts;
    let shown: HTMLElement[];
    let nextAfter: number | null = null;
    try {
      const page = await get<Data<"Messages">>(this.#path, { after: starts.at(-1), limit: PAGE_MESSAGES });
      nextAfter = page.next_after;
      shown = page.messages.map((message) => this.#view(message));
      if (shown.length === 0) shown = [empty("No messages", "Looking at messages here never consumes them.")];
    } catch (error) {
      shown = [empty("The messages are unavailable", reasonOf(error))];
    }
    if (this.#starts !== starts) return;
    this.#nextAfter = nextAfter;
    this.#body.replaceChildren(...shown);
    this.#previous.ariaDisabled = String(starts.at(-1) === 0);
    this.#next.ariaDisabled = String(nextAfter === null);
    this.#pager.hidden = starts.at(-1) === 0 && nextAfter === null;
  }

  #view(message: Message): HTMLElement {
    const { sequence, deliveries, deliver_at, expires_at, topic } = message;
    const text = message.encoding === "utf8" ? message.body.slice(0, PREVIEW_LENGTH) : muted("binary");
    const summary = h(
      "summary",
      {},
      h("span", { class: "sequence" }, `#${sequence}`),
      h("code", {}, message.size === 0 ? muted("empty") : text),
      topic && h("span", { class: "name muted", title: topic }, topic),
      deliveries ? badge(`delivered ${counted(deliveries, "time")}`, "warn") : null,
      muted(bytes(message.size)),
      muted(dateTime(message.timestamp)),
    );
    const facts = [
      message.client_id && `Sent by ${message.client_id}`,
      topic && `Published on ${topic}`,
      message.dead_lettered_from && `Dead letter from ${message.dead_lettered_from}`,
      deliver_at && `Not delivered before ${dateTime(deliver_at)}`,
      expires_at && `Expires ${dateTime(expires_at)}`,
    ];
    const save = async (): Promise<string> => {
      await download(`${this.#path}/${sequence}/body`, `message-${sequence}`);
      return `Downloaded the body of message ${sequence}`;
    };
    const content = h("div", { class: "content" });
    const fill = (): void => {
      if (content.hasChildNodes()) return;
      const footer = [button("Download body", () => perform(save)), muted(facts.filter(Boolean).join(" · "))];
      update(content, ...contentView(message), h("div", { class: "inline" }, ...footer));
    };
    return h("details", { class: "message", ontoggle: fill }, summary, content);
  }
}
