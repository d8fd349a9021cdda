import { options } from "preact";

const DIRECTION_CONTROLS = /[\u202a-\u202e\u2066-\u2069]/g;

/**
 * A client's text could turn the rest of a line round, even the words of a question. So in all the text of every
 * page, such characters are shown and not obeyed. A field's value is left as it is.
 */
export function showDirectionControls(): void {
  options.vnode = (node: { props: unknown }) => {
    if (typeof node.props === "string")
      node.props = node.props.replace(DIRECTION_CONTROLS, (control) => `\\u${control.charCodeAt(0).toString(16)}`);
  };
}
