// A feed for each user. The application does the login, and Stompgate runs inside it with no port of its own.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { Hono } from "hono";
import { deleteCookie, getSignedCookie, setSignedCookie } from "hono/cookie";
import { csrf } from "hono/csrf";
import { encodeIdentity, startServer } from "stompgate";
import { stomp } from "stompgate/hono";

// A real application has its own users, and keeps their passwords hashed.
const PASSWORDS = new Map([
  ["ann", "ann's secret"],
  ["ann.lee@example.com", "lee's secret"],
]);
const COOKIE_SECRET = crypto.randomUUID();

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const feedOf = (user) => `/topic-store/users/${encodeIdentity(user)}`;
const userOf = (c) => getSignedCookie(c, COOKIE_SECRET, "user");

// Add a dataDir to keep the feeds across a restart.
export const server = await startServer({ port: "off", policyFile: beside("policy.json"), stampUser: true });
export const app = new Hono();

app.get("/ws", stomp(server, { identify: userOf }));

app.use(csrf());
app.post("/login", async (c) => {
  const { user, password } = await c.req.parseBody();
  if (!PASSWORDS.has(user) || PASSWORDS.get(user) !== password) return c.text("Wrong user or password", 401);
  await setSignedCookie(c, "user", user, COOKIE_SECRET, { httpOnly: true, sameSite: "Lax" });
  await server.publish(feedOf(user), "You logged in");
  return c.redirect("/", 303);
});
app.post("/logout", (c) => {
  deleteCookie(c, "user");
  return c.redirect("/", 303);
});
app.get("/me", async (c) => {
  const user = await userOf(c);
  return c.json(
    user ? { user, feeds: Object.fromEntries([...PASSWORDS.keys()].map((each) => [each, feedOf(each)])) } : {},
  );
});

for (const [path, file, type] of [
  ["/", beside("index.html"), "text/html"],
  ["/page.js", beside("page.js"), "text/javascript"],
  ["/stomp.js", createRequire(import.meta.url).resolve("@stomp/stompjs"), "text/javascript"],
]) {
  const text = readFileSync(file, "utf8");
  app.get(path, (c) => c.body(text, 200, { "Content-Type": `${type}; charset=utf-8` }));
}
