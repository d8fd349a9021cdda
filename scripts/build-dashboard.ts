// Bundles the dashboard into a module, which is the one way to embed text that every runtime and the binary share.
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

function pathOf(file: string): string {
  return fileURLToPath(new URL(`../${file}`, import.meta.url));
}

function read(file: string): string {
  return readFileSync(pathOf(file), "utf8");
}

async function bundle(file: string, ...packages: string[]): Promise<string> {
  const { outputs } = await Bun.build({
    entrypoints: [pathOf(file)],
    target: "browser",
    minify: true,
    jsx: { runtime: "automatic", importSource: "preact", development: false },
  });
  const notices = packages.map((name) => `/*! Includes ${name}\n\n${read(`node_modules/${name}/LICENSE`)}*/\n`);
  return notices.join("") + (await outputs[0]?.text());
}

const assets = {
  html: read("src/admin/dashboard/index.html"),
  icon: read("src/admin/dashboard/icon.svg"),
  script: await bundle("src/admin/dashboard/main.tsx", "preact", "uplot"),
  style: await bundle("src/admin/dashboard/styles/index.css", "uplot"),
};

const target = pathOf("src/admin/assets.generated.ts");
const source = `// Written by scripts/build-dashboard.ts.\nexport const ASSETS = ${JSON.stringify(assets, null, 2)};\n`;
if (!existsSync(target) || readFileSync(target, "utf8") !== source) {
  // A running server may import it at any moment.
  const draft = `${target}.${process.pid}`;
  writeFileSync(draft, source);
  renameSync(draft, target);
}
