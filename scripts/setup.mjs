// Makes a fresh clone ready: installs what is missing, then bundles the dashboard. Plain JavaScript, so that Node 20 runs it.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const root = new URL("../", import.meta.url);

function packagesIn(lockFile) {
  try {
    return JSON.parse(readFileSync(new URL(lockFile, root), "utf8")).packages;
  } catch {
    return {};
  }
}

function run(commandLine) {
  // Standard output belongs to the program that runs next.
  const { status } = spawnSync(commandLine, { cwd: fileURLToPath(root), stdio: ["ignore", 2, 2], shell: true });
  if (status !== 0) process.exit(status ?? 1);
}

const installed = packagesIn("node_modules/.package-lock.json");
const current = Object.entries(packagesIn("package-lock.json")).every(
  ([path, wanted]) => path === "" || wanted.optional || installed[path]?.version === wanted.version,
);
if (!current) {
  console.error("Installing dependencies...");
  run("npm ci --include=dev --no-audit --loglevel=error");
}
run(`"${fileURLToPath(new URL("node_modules/.bin/bun", root))}" scripts/build-dashboard.ts`);
