// Bundles the dashboard into a module, which is the one way to embed text that every runtime and the binary share.
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

function pathOf(file: string): string {
  return fileURLToPath(new URL(`../${file}`, import.meta.url));
}

function read(file: string): string {
  return readFileSync(pathOf(file), "utf8");
}

async function bundle(file: string): Promise<string> {
  const { outputs } = await Bun.build({ entrypoints: [pathOf(file)], target: "browser", minify: true });
  const notice = `/*! Includes uPlot, https://github.com/leeoniya/uPlot\n\n${read("node_modules/uplot/LICENSE")}*/\n`;
  return notice + (await outputs[0]?.text());
}

const assets = {
  html: read("src/admin/dashboard/index.html"),
  icon: read("src/admin/dashboard/icon.svg"),
  script: await bundle("src/admin/dashboard/main.ts"),
  style: await bundle("src/admin/dashboard/styles/index.css"),
};

const target = pathOf("src/admin/assets.generated.ts");
const source = `// Written by scripts/build-dashboard.ts.\nexport const ASSETS = ${JSON.stringify(assets, null, 2)};\n`;
if (!existsSync(target) || readFileSync(target, "utf8") !== source) {
  // A running server may import it at any moment.
  const draft = `${target}.${process.pid}`;
  writeFileSync(draft, source);
  renameSync(draft, target);
}
