import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { before, test } from "node:test";
import { launchBrowser, needsBrowser } from "../support/browser.ts";
import { runStompgate } from "../support/process.ts";

const RUNTIMES = { Bun: ["bun"], Deno: ["deno", "run", "-A"], Node: ["node"] };
const LEE = "ann.lee@example.com";

// The example imports the package by its name.
before(() => assert.equal(spawnSync("bun", ["scripts/build.ts", "package"]).status, 0));

async function logIn(browser, url: string, user: string, password: string) {
  const page = await browser.newPage();
  await page.goto(url);
  await page.getByLabel("User").fill(user);
  await page.getByLabel("Password").fill(password);
  await page.getByRole("button", { name: "Log in" }).click();
  const is = (state: string) => page.getByRole("status").getByText(state).waitFor();
  await is("Online");
  return {
    page,
    is,
    async send(to: string, text: string) {
      await page.getByLabel("To").selectOption({ label: to });
      await page.getByLabel("Message").fill(text);
      await page.getByRole("button", { name: "Send" }).click();
    },
    async feedUpTo(last: string) {
      await page.getByText(last, { exact: true }).waitFor();
      return page.getByRole("listitem").allTextContents();
    },
  };
}

/** What the server says to a script in this page that subscribes there. */
function tryToRead(page, destination: string) {
  return page.evaluate((name: string) => {
    const socket = new WebSocket(`ws://${location.host}/ws`);
    socket.onopen = () => socket.send(`CONNECT\n\n\0SUBSCRIBE\nreceipt:1\ndestination:${name}\n\n\0`);
    return new Promise((resolve) => {
      socket.onmessage = ({ data }) => data.startsWith("CONNECTED") || resolve(data);
      socket.onerror = () => resolve("no WebSocket");
    });
  }, destination);
}

for (const [name, command] of Object.entries(RUNTIMES)) {
  test(
    `on ${name}, two users each get only their own feed, and one who reconnects misses nothing`,
    needsBrowser,
    async (t) => {
      const app = runStompgate(t, ["main.mjs"], { command, cwd: "examples/notifications", env: { PORT: "0" } });
      const [url] = await app.printed(/http:\S+(?=\n)/);
      const browser = await launchBrowser(t);
      const [ann, lee] = [
        await logIn(browser, url, "ann", "ann's secret"),
        await logIn(browser, url, LEE, "lee's secret"),
      ];
      await ann.send(LEE, "<b>hello</b>");
      await lee.send("ann", "1");
      await ann.feedUpTo(`${LEE}: 1`);

      await ann.page.getByRole("button", { name: "Go offline" }).click();
      await ann.is("Offline");
      for (const text of ["2", "3"]) await lee.send("ann", text);
      await lee.send(LEE, "note");
      const leesFeed = await lee.feedUpTo(`${LEE}: note`);
      assert.deepEqual(leesFeed, ["The site: You logged in", "ann: <b>hello</b>", `${LEE}: note`]);
      await ann.page.getByRole("button", { name: "Go online" }).click();
      await lee.send("ann", "4");
      const missed = ["1", "2", "3", "4"].map((text) => `${LEE}: ${text}`);
      assert.deepEqual(await ann.feedUpTo(`${LEE}: 4`), ["The site: You logged in", ...missed]);

      assert.match(await tryToRead(ann.page, "/topic-store/users/ann"), /^RECEIPT/);
      assert.match(await tryToRead(ann.page, "/topic-store/users/ann%2Elee@example%2Ecom"), /message:access denied/);
      await ann.page.getByRole("button", { name: "Log out" }).click();
      await ann.page.getByLabel("Password").waitFor();
      assert.equal(await tryToRead(ann.page, "/topic-store/users/ann"), "no WebSocket");
      assert.equal(app.output.stderr, "");
    },
  );
}
