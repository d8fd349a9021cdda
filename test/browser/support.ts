import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { type TestContext, test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import type { BrowserContextOptions, Locator, Page } from "playwright-core";
import { NO_TAGS } from "../../src/broker/tags.ts";
import { type Admin, startAdmin } from "../admin/support.ts";
import { enqueue } from "../broker/support.ts";
import { launchBrowser, needsBrowser } from "../support/browser.ts";
import { eventually } from "../support/eventually.ts";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { cleanUp, uniqueName } from "../support/server.ts";

const PATIENCE_MS = 15_000;

/** The test fails on a script error, a breach of the content policy, or a request to anywhere else. */
export async function openDashboard(
  t: TestContext,
  { base }: { base: string },
  hash = "",
  options: BrowserContextOptions = {},
) {
  const context = await (await launchBrowser(t)).newContext({ viewport: { width: 1280, height: 800 }, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const complaints: string[] = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && complaints.push(line.text()));
  page.on("request", (request) => request.url().includes(base) || complaints.push(request.url()));
  // Not one of the clean-ups, which a failure here would cut short.
  t.after(() => assert.deepEqual(complaints, []));
  await page.goto(`${base}/${hash}`);
  return page;
}

export const link = (within: Page | Locator, name: string) => within.getByRole("link", { name, exact: true });
export const button = (within: Page | Locator, name: string) => within.getByRole("button", { name, exact: true });
export const card = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
export const row = (page: Page, hasText: string | RegExp) => page.getByRole("row").filter({ hasText });
export const message = (page: Page, hasText: string | RegExp) => page.locator(".message").filter({ hasText });
export const tile = (page: Page, label: string) =>
  page.locator(".tile", { has: page.getByText(label, { exact: true }) }).locator("dd");

/** Waits until the matching elements have these texts. */
export async function shows(elements: Locator, expected: string[]) {
  const isShown = async () => isDeepStrictEqual(await elements.allTextContents(), expected);
  await eventually(isShown, "", PATIENCE_MS).catch(async () =>
    assert.deepEqual(await elements.allTextContents(), expected),
  );
}

export const showsMessages = (page: Page, previews: string[]) => shows(page.locator(".preview"), previews);

/** Agrees to the open dialog, and waits for the notice of its outcome. */
export async function confirm(page: Page, verb: string, outcome: string | RegExp) {
  await button(page.getByRole("dialog"), verb).click();
  await page.getByRole("status").getByText(outcome).last().waitFor();
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

export async function downloadBy(page: Page, control: Locator) {
  const [download] = await Promise.all([page.waitForEvent("download"), control.click()]);
  return { name: download.suggestedFilename(), bytes: readFileSync(await download.path()) };
}

export function numbered(prefix: string, first: number, last: number) {
  return Array.from({ length: last - first + 1 }, (_, index) => `${prefix} ${first + index}`);
}

export function fill(admin: Admin, channel: string, bodies: string[]) {
  return Promise.all(
    bodies.map((body) => enqueue(admin.broker, { channel, metadata: "", tags: NO_TAGS, body: Buffer.from(body) })),
  );
}

/** Sends each body to the queue and has a worker reject it for its reason. */
export async function bury(admin: Admin, queue: string, reasons: Record<string, string>) {
  const worker = await admin.connect();
  await worker.subscribe(`/queue/${queue}`, { ack: "client-individual" });
  for (const [body, reason] of Object.entries(reasons)) {
    await worker.send(`/queue/${queue}`, body);
    await worker.nack(await worker.message(), { requeue: "false", ...(reason && { "stompgate-reason": reason }) });
  }
  await worker.call("DISCONNECT");
}

export async function startGateway(t: TestContext, kubemqAddress: string) {
  const admin = await startAdmin(t, { kubemqAddress });
  await eventually(() => admin.broker.available);
  return admin;
}

/** Runs on the embedded broker and on each KubeMQ. A real one is shared, so the test is given a name for its queue. */
export function testOnEveryBackEnd(title: string, run: (t: TestContext, admin: Admin, queue: string) => Promise<void>) {
  test(`${title} (embedded)`, needsBrowser, async (t) => run(t, await startAdmin(t), uniqueName()));
  for (const { name, start } of KUBEMQ_BACKENDS) {
    test(`${title} (gateway to ${name})`, needsBrowser, async (t) =>
      run(t, await startGateway(t, await start(t)), uniqueName()),
    );
  }
}

/** Holds back the page's requests to matching addresses, until each is let through by hand or all by `release`. */
export async function holdRequests(t: TestContext, page: Page, address: RegExp) {
  const waiting: (() => void)[] = [];
  let isHolding = true;
  await page.route(address, (route) => {
    const pass = () => void route.continue().catch(() => {});
    if (isHolding) waiting.push(pass);
    else pass();
  });
  const release = () => {
    isHolding = false;
    for (const pass of waiting.splice(0)) pass();
  };
  cleanUp(t, release);
  return { waiting, release };
}
