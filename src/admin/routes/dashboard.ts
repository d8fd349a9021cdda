import type { AdminApp } from "../http/envelope.ts";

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
      return context.body(ASSETS[asset], 200, { "Content-Type": `${type}; charset=utf-8` });
    });
  }
}
