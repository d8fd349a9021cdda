import { reasonOf } from "../actions.ts";
import { get, token } from "../api.ts";
import { h, update } from "../dom.ts";

/** Shows the token form in place of the dashboard until the server accepts a token. */
export function signIn(): Promise<void> {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const problem = h("div", { role: "alert" });
  const form = h(
    "form",
    { class: "card content" },
    h("h1", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "Stompgate"),
    h("p", { class: "muted" }, "Enter this server's STOMPGATE_ADMIN_TOKEN. It is kept in this tab only."),
    h("label", {}, h("span", {}, "Token"), input),
    problem,
    h("button", { class: "primary" }, "Sign in"),
  );
  document.title = "Sign in · Stompgate";
  document.body.replaceChildren(h("main", { class: "sign-in" }, form));
  input.focus();
  return new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      token.set(input.value.trim());
      try {
        await get("overview");
        resolve();
      } catch (error) {
        token.forget();
        update(problem, h("p", { class: "banner bad" }, reasonOf(error)));
        input.select();
      }
    };
  });
}
