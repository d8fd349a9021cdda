// Installs the dependencies when they are missing or older than the lock file. Plain JavaScript, so that Node 20 runs it.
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

const installed = packagesIn("node_modules/.package-lock.json");
const current = Object.entries(packagesIn("package-lock.json")).every(
  ([path, wanted]) => path === "" || wanted.optional || installed[path]?.version === wanted.version,
);

if (!current) {
  console.error("Installing dependencies...");
  // Standard output belongs to the program that runs next.
  const options = { cwd: fileURLToPath(root), stdio: ["ignore", 2, 2], shell: true };
  const flags = "--include=dev --no-audit --loglevel=error";
  process.exit(spawnSync(`npm ci ${flags}`, options).status ?? 1);
}
