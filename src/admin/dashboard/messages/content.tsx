// Headers and body: of a kept message, of an event or of a response.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Data } from "../api/client.ts";
import { Button } from "../parts/controls.tsx";
import { bytes, hexDump, indentJson } from "../parts/format.ts";
import { type Pair, Pairs } from "../parts/layout.tsx";
import { indexIn, Marked, Muted } from "../parts/text.tsx";

const PREVIEW_LENGTH = 200;
/** How much of a preview comes before a search's match. */
const LEAD_LENGTH = 20;

interface ContentProps {
  readonly of: Data<"Content">;
  readonly search?: string;
}

export function headersOf({ tags, metadata }: Data<"Content">): [string, string][] {
  return metadata ? [["kubemq-metadata", metadata], ...Object.entries(tags)] : Object.entries(tags);
}

/** One line: the start of the body, or the place that a search found. */
export function Preview({ of, search = "" }: ContentProps) {
  const body = of.encoding === "utf8" ? (of.excerpt ?? of.body) : "";
  const header = indexIn(body, search) < 0 && headersOf(of).find(([, value]) => indexIn(value, search) >= 0);
  const text = header ? header.join(": ") : body;
  const at = indexIn(text, search);
  const start = at > 2 * LEAD_LENGTH ? at - LEAD_LENGTH : 0;
  return (
    <code class="preview">
      {start > 0 && "…"}
      {text ? (
        <Marked text={text.slice(start, start + PREVIEW_LENGTH)} wanted={search} />
      ) : (
        <Muted>{of.size ? "binary" : "empty"}</Muted>
      )}
    </code>
  );
}

export function Content({ of, search }: ContentProps) {
  const [indents, setIndents] = useState(false);
  const text = of.encoding === "utf8" ? of.body : hexDump(of.body);
  const indented = of.encoding === "utf8" && !of.truncated ? indentJson(text) : text;
  const block = useRef<HTMLPreElement>(null);
  useLayoutEffect(() => {
    const mark = block.current?.querySelector("mark");
    if (mark) block.current?.scrollTo(0, mark.offsetTop - block.current.clientHeight / 2);
  }, [text, indents]);
  return (
    <>
      <Pairs
        of={headersOf(of).map(([name, value]): Pair => [name, <Marked key={name} text={value} wanted={search} />])}
      />
      {of.size === 0 ? (
        <p class="muted">The body is empty.</p>
      ) : (
        <div class="body">
          {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard has to be able to scroll it */}
          <pre tabIndex={0} ref={block}>
            <Marked text={indents ? indented : text} wanted={search} />
          </pre>
          {indented !== text && <Button onClick={() => setIndents(!indents)}>{indents ? "As sent" : "Indent"}</Button>}
        </div>
      )}
      {of.truncated && <p class="muted">This is the start of a body of {bytes(of.size)}.</p>}
      {of.excerpt && indexIn(text, search ?? "") < 0 && (
        <p>
          Further on:{" "}
          <code>
            <Marked text={of.excerpt} wanted={search} />
          </code>
        </p>
      )}
    </>
  );
}
