// Makes dist/. With no argument: the package's files and this machine's binary. `package` leaves the binary out, and
// `binaries [target...]` makes one for each platform, as far as Bun can fetch its runtime.
import { spawnSync } from "node:child_process";
import { chmodSync, rmSync } from "node:fs";
import process from "node:process";

const TARGETS = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64", "windows-x64", "windows-arm64"];
// Without the last two, the binary would obey a .env or bunfig.toml in the folder that it is run from.
const BINARY_FLAGS = [
  "--compile",
  "--minify",
  "--bytecode",
  "--format=esm",
  "--external=libsql",
  "--no-compile-autoload-dotenv",
  "--no-compile-autoload-bunfig",
];

function succeeds(command: string, ...args: string[]): boolean {
  return spawnSync(command, args, { stdio: ["ignore", 2, 2] }).status === 0;
}

function buildBinary(file: string, ...flags: string[]): boolean {
  return succeeds(process.execPath, "build", "runtime/bun/main.ts", ...BINARY_FLAGS, ...flags, `--outfile=${file}`);
}

/** For Node, Bun would bundle jsonc-parser's UMD build, whose calls of `require` no bundler can follow. */
const jsoncParserAsModule: Bun.BunPlugin = {
  name: "jsonc-parser as an ES module",
  setup(build) {
    const path = Bun.resolveSync("jsonc-parser/lib/esm/main.js", import.meta.dir);
    build.onResolve({ filter: /^jsonc-parser$/ }, () => ({ path }));
  },
};

async function buildPackage(): Promise<boolean> {
  rmSync("dist/lib", { recursive: true, force: true });
  await Bun.build({
    entrypoints: ["runtime/node/main.ts"],
    outdir: "dist",
    target: "node",
    external: ["libsql"],
    banner: "#!/usr/bin/env node",
    plugins: [jsoncParserAsModule],
  });
  chmodSync("dist/main.js", 0o755);
  return succeeds(process.execPath, "run", "tsc", "-p", "tsconfig.package.json");
}

function buildBinaries(targets: string[]): boolean {
  const failed = targets.filter((target) => !buildBinary(`dist/stompgate-${target}`, `--target=bun-${target}`));
  if (failed.length > 0) console.error(`Could not build: ${failed.join(", ")}`);
  return failed.length === 0;
}

const [what, ...targets] = process.argv.slice(2);
const built =
  what === "binaries"
    ? buildBinaries(targets.length > 0 ? targets : TARGETS)
    : (await buildPackage()) && (what === "package" || buildBinary("dist/stompgate"));
process.exit(built ? 0 : 1);
