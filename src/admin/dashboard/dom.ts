// Every node is made here, and a string only ever becomes a text node. Nothing in the dashboard parses markup.

export type Child = Node | string | false | null | undefined;
type Attributes = Record<string, string | boolean | undefined | ((event: Event) => void)>;

function nodesOf(children: Child[]): Node[] {
  return children.flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));
}

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (typeof value === "string") element.setAttribute(name, value);
    else if (value) element.setAttribute(name, "");
  }
  element.append(...nodesOf(children));
  return element;
}

export function icon(outline: string): SVGElement {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", outline);
  return svg;
}

function keyOf(node: Node): string {
  return `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key : ""}`;
}

/**
 * Makes `parent` show `children`, changing only what differs, so that focus and selected text survive a refresh.
 * A node with a `data-key` is only ever reused for the same key: a focused button never comes to mean another row.
 */
export function update(parent: Element, ...children: Child[]): void {
  const unused = new Map<string, Node[]>();
  for (const node of parent.childNodes) unused.set(keyOf(node), [...(unused.get(keyOf(node)) ?? []), node]);
  const wanted = nodesOf(children).map((node) => {
    const old = unused.get(keyOf(node))?.shift();
    return old ? reuse(old, node) : node;
  });
  for (const node of [...unused.values()].flat()) parent.removeChild(node);
  const focused = document.activeElement;
  wanted.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function reuse(old: Node, fresh: Node): Node {
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) {
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    old.onclick = fresh.onclick;
    update(old, ...fresh.childNodes);
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
  return old;
}
