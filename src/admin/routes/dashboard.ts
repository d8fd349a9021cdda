import { hash } from "node:crypto";
import type { AdminApp } from "../http/envelope.ts";

/**
 * The page's links are relative, so its address must end in a slash. A proxy or an application that mounts the app
 * passes on "/" for both /admin and /admin/, and only the browser can then tell them apart.
 */
const ADD_SLASH = 'location.pathname.endsWith("/") || location.replace(location.href.replace(/[?#]|$/, "/$&"))';
export const ADD_SLASH_HASH = `sha256-${hash("sha256", ADD_SLASH, "base64")}`;

const FILES = [
  ["/", "html", "text/html"],
  ["/dashboard.js", "script", "text/javascript"],
  ["/dashboard.css", "style", "text/css"],
  ["/icon.svg", "icon", "image/svg+xml"],
] as const;

export function addDashboard(app: AdminApp): void {
  for (const [path, asset, type] of FILES) {
    app.get(path, async (context) => {
      const { ASSETS } = await import("../assets.generated.ts");
      const text =
        asset === "html" ? ASSETS.html.replace("<title>", () => `<script>${ADD_SLASH}</script><title>`) : ASSETS[asset];
      return context.body(text, 200, { "Content-Type": `${type}; charset=utf-8` });
    });
  }
}
