import { reasonOf } from "../actions.ts";
import { act, channelPath, type Data } from "../api.ts";
import { type ChannelName, channelLink, isPattern, PATTERN_LABELS, readDestination } from "../channel-facts.ts";
import { type Child, h, update } from "../dom.ts";
import { contentView } from "../message-browser.ts";
import { card, empty, heading, type Page, select } from "../parts.ts";

function field(label: string, control: HTMLElement): HTMLElement {
  return h("label", {}, h("span", {}, label), control);
}

/** As in a STOMP frame, a line splits at its first colon and the first of a repeated name counts. */
function readHeaders(text: string): Map<string, string> {
  const headers = new Map<string, string>();
  for (const line of text.split("\n").filter((each) => each.trim())) {
    const colon = line.indexOf(":");
    if (colon < 0) throw new Error(`The header "${line}" needs a colon between its name and its value`);
    const name = line.slice(0, colon).trim();
    if (!headers.has(name)) headers.set(name, line.slice(colon + 1).trim());
  }
  return headers;
}

function isRequest(pattern: string): boolean {
  return pattern === "commands" || pattern === "queries";
}

function banner(tone: string, ...text: Child[]): HTMLElement {
  return h("p", { class: `banner ${tone}` }, ...text);
}

export function sendPage(preset?: ChannelName): Page {
  const pattern = select("Pattern", PATTERN_LABELS);
  const channel = h("input", { required: true, placeholder: "orders.new", spellcheck: "false", value: preset?.name });
  const headers = h("textarea", { rows: "3", placeholder: "content-type: application/json", spellcheck: "false" });
  const body = h("textarea", { rows: "9", spellcheck: "false" });
  const encoding = select("Body is", { utf8: "Text", base64: "Base64" });
  const timeout = h("input", { type: "number", min: "1", placeholder: "the server's" });
  const timeoutField = field("Timeout in ms", timeout);
  const submit = h("button", { class: "primary" }, "Send");
  const hint = empty("Nothing sent yet", "The confirmation, or the response to a command or query, appears here.");
  const result = h("div", { class: "content", "aria-live": "polite" }, hint);

  function followPattern(): void {
    pattern.value = readDestination(channel.value.trim()).pattern ?? pattern.value;
    timeoutField.hidden = !isRequest(pattern.value);
  }

  async function send(): Promise<Child[]> {
    if (!isPattern(pattern.value)) return [];
    const target = { pattern: pattern.value, name: readDestination(channel.value.trim()).name };
    // A browser would drop such a segment from the address.
    if (/^\.{0,2}$/.test(target.name)) throw new Error("The channel needs a name");
    const tags = readHeaders(headers.value);
    const metadata = tags.get("kubemq-metadata");
    tags.delete("kubemq-metadata");
    const message = { body: body.value, encoding: encoding.value, tags: Object.fromEntries(tags), metadata };
    if (!isRequest(target.pattern)) {
      await act("POST", `${channelPath(target)}/messages`, message);
      return [banner("good", "Sent to ", channelLink(target), ` at ${new Date().toLocaleTimeString()}`)];
    }
    const request = { ...message, timeout_ms: timeout.valueAsNumber || undefined };
    const reply = await act<Data<"Reply">>("POST", `${channelPath(target)}/requests`, request);
    const failure = reply.error || (!reply.executed && "not executed");
    return [
      failure ? banner("bad", `The responder failed: ${failure}`) : banner("good", "Executed"),
      ...contentView(reply),
    ];
  }

  async function onsubmit(event: Event): Promise<void> {
    event.preventDefault();
    if (submit.ariaDisabled === "true") return;
    submit.ariaDisabled = "true";
    update(result, banner("plain", "Waiting…"));
    update(result, ...(await send().catch((error) => [banner("bad", reasonOf(error))])));
    submit.ariaDisabled = "false";
  }

  const form = h(
    "form",
    { class: "content", onsubmit, oninput: followPattern },
    h("div", { class: "fields" }, field("Pattern", pattern), field("Channel or destination", channel)),
    field("Headers, one to a line", headers),
    field("Body", body),
    h("div", { class: "fields" }, field("Body is", encoding), timeoutField, submit),
  );
  pattern.value = preset?.pattern ?? "queues";
  followPattern();
  return {
    title: "Send",
    content: [
      heading("Send", "Publish a message, or send a command or query and read the response."),
      h("div", { class: "columns" }, card("Message", form), card("Result", result)),
    ],
  };
}
