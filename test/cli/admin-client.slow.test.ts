import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { writeCertificates } from "../support/certificates.ts";
import { eventually } from "../support/eventually.ts";
import { temporaryFolder } from "../support/server.ts";
import { commandLine, shell, startHttp } from "./support.ts";

const LINE = '{"body":"one","tags":{}}\n';

function beginExport(response: ServerResponse, text: string, then?: () => void) {
  response.writeHead(200, { "content-type": "application/x-ndjson" }).write(text, then);
}

function assertLooksCut(printed: string) {
  assert.notEqual(printed, "");
  assert.throws(() => JSON.parse(printed.trimEnd().split("\n").at(-1) as string), SyntaxError);
}

test("the commands reach the API over TLS, and behind a proxy's path", async (t) => {
  const { files, settings } = writeCertificates(temporaryFolder(t));
  const secure = await commandLine(t, settings);
  const url = ["--admin-url", secure.server.urls.admin as string];
  assert.equal((await secure.json("status", ...url, "--ca-file", files.ca)).ready, true);
  await secure.fails(/cannot reach/, "status", ...url, "--ca-file", files.unknownCa);
  const noKey = ["--cert-file", files.serverCert, "--key-file", files.ca];
  await secure.fails(/cannot reach(?!.*outcome is unknown)/, "purge", "a", ...url, ...noKey);

  const { server, json, fails } = await commandLine(t);
  const proxy = await startHttp(t, async ({ url = "" }, response) => {
    if (!url.startsWith("/ops/queues/")) return void response.writeHead(404).end("<h1>Not found</h1>");
    response.end(await (await fetch(server.urls.admin + url.slice("/ops/queues".length))).text());
  });
  assert.equal((await json("status", "--admin-url", `${proxy}/ops/queues/`)).ready, true);
  await fails(/HTTP 404.*check --admin-url/, "status", "--admin-url", proxy);
  await server.close();
  await fails(/cannot reach .*nothing is listening there\n/, "purge", "a");
});

test("a silent server, a failing proxy and a stranger's page are each said in words", async (t) => {
  const { cwd, fails } = shell(t);
  const silent = ["--admin-url", await startHttp(t, () => {}), "--timeout", "1000"];
  const failing = ["--admin-url", await startHttp(t, (_, response) => response.writeHead(502).end("<h1>502</h1>"))];
  const dropping = ["--admin-url", await startHttp(t, ({ socket }) => socket.destroy())];
  const stranger = ["--admin-url", await startHttp(t, (_, response) => response.end("<h1>Sign in</h1>"))];
  await Promise.all([
    fails(/silent for 1 s\n/, "status", ...silent),
    fails(/silent for 1 s, so the outcome is unknown/, "purge", "a", ...silent),
  ]);
  await Promise.all([
    fails(/HTTP 502 Bad Gateway\n/, "channels", ...failing),
    fails(/HTTP 502.*outcome is unknown/, "move-back", "a", ...failing),
    fails(/connection broke.*outcome is unknown/, "purge", "a", ...dropping),
    fails(/not from Stompgate's management API/, "status", ...stranger),
    fails(/not from Stompgate's management API/, "backup", "b.db", ...stranger),
    fails(/not from Stompgate's management API/, "export", "a", "a.jsonl", ...stranger),
  ]);
  assert.deepEqual(readdirSync(cwd), []);
});

test("a pause in the command's own input does not count as the server's silence", async (t) => {
  const { server, start } = await commandLine(t);
  const { child, exited, output } = start("import", "a", "--timeout", "1000");
  child.stdin.write(LINE);
  await sleep(3000);
  child.stdin.end(LINE);
  assert.equal(await exited, 0, output.stderr);
  assert.equal((await server.broker.channels.totals()).queued, 2);
});

test("a cut export or backup leaves no file, and no output that looks whole", async (t) => {
  const { cwd, fails } = shell(t);
  const url = await startHttp(t, ({ url, socket }, response) => {
    const cut = () => socket.end();
    if (url?.includes("/cut/")) beginExport(response, LINE + LINE, cut);
    else if (url?.includes("/hidden/")) beginExport(response, `${LINE}{"bo`, () => response.end());
    else if (url?.includes("/refused/")) response.writeHead(503).end();
    else response.writeHead(200, { "content-type": "application/vnd.sqlite3", "content-length": 99 }).write("x", cut);
  });
  for (const queue of ["cut", "hidden", "refused"]) {
    const [printed] = await Promise.all(
      ["-", "saved.jsonl"].map((file) => fails(/cut short|503/, "export", queue, file, "--admin-url", url)),
    );
    assertLooksCut(printed);
  }
  await fails(/cut short/, "backup", "saved.db", "--admin-url", url);
  assert.deepEqual(readdirSync(cwd), []);
});

test("nor does an export that is interrupted or killed", async (t) => {
  const { cwd, start } = shell(t);
  const url = await startHttp(t, (_, response) => beginExport(response, LINE));
  const [toFile, toPipe] = ["saved.jsonl", "-"].map((file) => start("export", "a", file, "--admin-url", url));
  await Promise.all([toPipe.printed(/one/), eventually(() => readdirSync(cwd).length > 0)]);
  toFile.child.kill("SIGINT");
  toPipe.child.kill("SIGKILL");
  await Promise.all([toFile.exited, toPipe.exited]);
  assertLooksCut(toPipe.output.stdout);
  assert.deepEqual([toFile.output.stderr, readdirSync(cwd)], ["stompgate: interrupted\n", []]);
});
