import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, type TestContext } from "node:test";
import { type Browser, chromium } from "playwright-core";
import { cleanUp } from "./server.ts";
import { skipWithout } from "./tools.ts";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const KEEP_OFF_THE_NETWORK = [
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  return process.env.CHROMIUM || NAMES.flatMap((name) => folders.map((each) => join(each, name))).find(existsSync);
}

/** A test's options: `test("...", needsBrowser, ...)`. Without a browser the test is skipped, but in CI it fails. */
export const needsBrowser = {
  skip: skipWithout(Boolean(findChromium()), "no chromium on PATH, and CHROMIUM is not set"),
};

let launched: Promise<Browser> | undefined;
after(async () => (await launched)?.close());

/** A headless Chromium that a file's tests share. Each page has its own storage, and closes when the test ends. */
export async function launchBrowser(t: TestContext): Promise<Browser> {
  const executablePath = findChromium();
  if (!executablePath) throw new Error("no chromium on PATH, and CHROMIUM is not set");
  launched ??= chromium.launch({ executablePath, args: ["--disable-gpu", ...KEEP_OFF_THE_NETWORK] });
  const browser = await launched;
  cleanUp(t, () => Promise.all(browser.contexts().map((context) => context.close())));
  return browser;
}
