// The one part that differs by runtime. An application needs only its own branch.
import process from "node:process";
import { forwardUpgrades, websocket } from "stompgate/hono";
import { app } from "./app.mjs";

const address = { hostname: "127.0.0.1", port: Number(process.env.PORT ?? 3000) };
const announce = ({ port }) => console.log(`Open http://127.0.0.1:${port}`);

if (globalThis.Bun) {
  announce(Bun.serve({ ...address, fetch: app.fetch, websocket }));
} else if (globalThis.Deno) {
  Deno.serve({ ...address, onListen: announce }, app.fetch);
} else {
  const { serve } = await import("@hono/node-server");
  forwardUpgrades(serve({ ...address, fetch: app.fetch }, announce), app);
}
