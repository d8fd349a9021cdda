// Makes a fresh clone ready: installs what is missing, then bundles the dashboard. Plain JavaScript, so that Node 20 runs it.
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import process from "node:process";
import { fileURLToPath } from "node:url";

// npm hands its own flags down, as in `npm pack --dry-run` or `npm install -g`.
const INSTALL = "npm ci --include=dev --no-dry-run --no-global --no-audit --loglevel=error";

function pathOf(file) {
  return fileURLToPath(new URL(`../${file}`, import.meta.url));
}

function packagesIn(lockFile) {
  try {
    return JSON.parse(readFileSync(pathOf(lockFile), "utf8")).packages;
  } catch {
    return {};
  }
}

function run(command, args, options) {
  // Standard output belongs to the program that runs next.
  const { status, error } = spawnSync(command, args, { cwd: pathOf(""), stdio: ["ignore", 2, 2], ...options });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 1);
}

const installed = packagesIn("node_modules/.package-lock.json");
const current = Object.entries(packagesIn("package-lock.json")).every(
  ([path, wanted]) => path === "" || wanted.optional || installed[path]?.version === wanted.version,
);
// The install runs `prepare`, and so this script again.
if (!current && !process.env.INSTALLING_STOMPGATE) {
  console.error("Installing dependencies...");
  run(INSTALL, [], { shell: true, env: { ...process.env, INSTALLING_STOMPGATE: "1" } });
}
// Without `exec`, Debian's sh would take the signals meant for the server. cmd.exe has none, so it gets one.
if (process.platform === "win32") writeFileSync(pathOf("node_modules/.bin/exec.cmd"), "@%*\r\n");
// It has this name on every platform.
run(pathOf("node_modules/bun/bin/bun.exe"), ["scripts/build-dashboard.ts"]);
