import { token } from "./api.ts";
import { h, icon, update } from "./dom.ts";
import { compact } from "./format.ts";
import { badge, button } from "./parts.ts";
import { server } from "./state.ts";

const THEME_KEY = "stompgate-theme";

const SECTIONS = [
  ["Overview", "M3 12h4l3-8 4 16 3-8h4"],
  ["Connections", "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3"],
  ["Channels", "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 16.5l9 5 9-5"],
  ["Send", "M21 3L3 10l7 4 4 7zM21 3L10 14"],
  ["Warnings", "M12 3.5L2.5 20h19zM12 10v4M12 17v.01"],
  ["Compatibility", "M4 8h15M15 4l4 4-4 4M20 16H5M9 12l-4 4 4 4"],
  ["Audit", "M5 3h14v18H5zM9 8h6M9 12h6M9 16h3"],
  ["Settings", "M4 6h16M4 12h16M4 18h16M9 3.5v5M16 9.5v5M8 15.5v5"],
] as const;

export const sidebar = h("aside");

/** The system's theme holds until someone chooses. */
export function applyTheme(): void {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? preferred;
}

function signOut(): void {
  token.forget();
  location.reload();
}

function stateOf(reachable: boolean): HTMLElement {
  if (!reachable) return badge("No answer", "bad");
  if (server.overview?.draining) return badge("Draining", "warn");
  return server.overview?.available === false ? badge("Back end away", "bad") : badge("Ready", "good");
}

export function showSidebar(current: string, reachable: boolean): void {
  const warnings = server.overview?.recent_warnings;
  const links = SECTIONS.map(([label, outline]) => {
    const section = label.toLowerCase();
    const count = section === "warnings" && warnings ? badge(compact(warnings), "warn") : null;
    return h("a", { href: `#/${section}`, "aria-current": section === current && "page" }, icon(outline), label, count);
  });
  const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  const switchTheme = (): void => {
    localStorage.setItem(THEME_KEY, other);
    applyTheme();
    showSidebar(current, reachable);
  };
  update(
    sidebar,
    h("div", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "Stompgate"),
    h("nav", { "aria-label": "Pages" }, ...links),
    h(
      "footer",
      {},
      server.overview && h("div", { class: "inline" }, stateOf(reachable), h("small", {}, server.overview.version)),
      h("button", { type: "button", onclick: switchTheme }, `Use ${other} theme`),
      token.get() && button("Sign out", signOut),
    ),
  );
}
