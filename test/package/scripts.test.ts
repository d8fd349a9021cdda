// The npm scripts on a machine that has only Node and npm.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type TestContext, test } from "node:test";
import { runStompgate, spawnServer } from "../support/process.ts";
import { temporaryFolder } from "../support/server.ts";

const read = (file: string) => JSON.parse(readFileSync(file, "utf8"));
const PATH = (process.env.PATH ?? "")
  .split(delimiter)
  .filter((folder) => !folder.includes("node_modules"))
  .join(delimiter);

function run(cwd: string, [command, ...args]: string[], env = {}) {
  return execFileSync(command, args, { cwd, encoding: "utf8", stdio: "pipe", env: { ...process.env, PATH, ...env } });
}

/** The set-up script in a project whose Bun does nothing. */
function emptyProject(t: TestContext) {
  const folder = temporaryFolder(t);
  for (const path of ["scripts", "node_modules/.bin", "node_modules/bun/bin"])
    mkdirSync(join(folder, path), { recursive: true });
  copyFileSync("scripts/setup.mjs", join(folder, "scripts/setup.mjs"));
  writeFileSync(join(folder, "node_modules/bun/bin/bun.exe"), "#!/bin/sh\n", { mode: 0o755 });
  return folder;
}

test("npm pack works in a fresh clone, as a dry run too", (t) => {
  const clone = temporaryFolder(t);
  run(".", ["git", "clone", "--quiet", ".", clone]);
  const [{ files }] = JSON.parse(run(clone, ["npm", "pack", "--dry-run", "--json"]));
  const packed = files.map(({ path }: { path: string }) => path);
  for (const file of ["dist/main.js", "dist/lib/src/admin/assets.generated.js"]) assert.ok(packed.includes(file), file);
});

test("the set-up installs once, even if the install leaves something missing", (t) => {
  const folder = emptyProject(t);
  writeFileSync(join(folder, "package-lock.json"), '{ "packages": { "node_modules/a": { "version": "1.0.0" } } }');
  const npm = '#!/bin/sh\necho "$1" >> calls\n[ "$(wc -l < calls)" -gt 2 ] || node scripts/setup.mjs\n';
  writeFileSync(join(folder, "npm"), npm, { mode: 0o755 });
  run(folder, ["node", "scripts/setup.mjs"], { PATH: `${folder}${delimiter}${PATH}` });
  assert.equal(readFileSync(join(folder, "calls"), "utf8"), "ci\n");
});

test("every script is plain commands that Windows has once the set-up has run", (t) => {
  const folder = emptyProject(t);
  const asWindows = 'data:text/javascript,Object.defineProperty(process, "platform", { value: "win32" })';
  run(folder, ["node", "--import", asWindows, "scripts/setup.mjs"]);
  const installed = Object.values<{ bin?: object }>(read("package-lock.json").packages);
  const programs = [
    ...["node", "npm"],
    ...installed.flatMap(({ bin = {} }) => Object.keys(bin)),
    ...readdirSync(join(folder, "node_modules/.bin")).map((file) => /^(.*)\.cmd$/.exec(file)?.[1]),
  ];
  for (const script of Object.values<string>(read("package.json").scripts)) {
    assert.match(script, /^(node scripts\/setup\.mjs|npm run --silent build) && /);
    for (const command of script.split(" && ")) {
      assert.match(command, /^[\w ./-]+$/);
      assert.ok(programs.includes(command.split(" ")[0]), command);
    }
  }
});

test("npm start passes on arguments, signals and the exit code", async (t) => {
  const command = ["npm", "start", "--"];
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    const server = await spawnServer(t, ["--data-dir", ":memory:"], { command });
    assert.equal(server.ready.dataDir, ":memory:");
    server.child.kill(signal);
    assert.equal(await server.exited, 0);
    assert.match(server.output.stdout, /"Stopping"/);
  }
  const [direct, throughNpm] = await Promise.all(
    [{}, { command }].map((options) => runStompgate(t, ["--no-such-flag"], options).exited),
  );
  assert.notEqual(direct, 0);
  assert.equal(throughNpm, direct);
});
