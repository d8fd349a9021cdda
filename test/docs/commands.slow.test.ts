import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { runtimeName } from "../support/runtime.ts";
import { blocksOf, runPage } from "./page.ts";

/** Programs that a page may use and a machine may lack. */
const TOOLS = ["openssl", "curl", "jq", "nc", "python3", "sqlite3"];

function reasonToSkip(commands: string) {
  if (runtimeName !== "bun") return "the docs' commands run on Bun only";
  const needed = TOOLS.filter((tool) => new RegExp(`(^|[\\s|(])${tool} `).test(commands));
  const missing = ["bash", ...needed].filter((tool) => spawnSync("bash", ["-c", `command -v ${tool}`]).status !== 0);
  return missing.length > 0 && `needs ${missing.join(", ")}`;
}

const pages = readdirSync("docs", { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".md"));

for (const page of ["README.md", ...pages.sort().map((name) => `docs/${name}`)].filter(existsSync)) {
  const blocks = blocksOf(readFileSync(page, "utf8").replaceAll("\r\n", "\n"));
  if (blocks.length === 0) continue;
  const skip = reasonToSkip(blocks.map(({ commands }) => commands).join(""));
  test(`the commands in ${page} work${skip ? ` (${skip})` : ""}`, { skip }, (t) => runPage(t, blocks));
}

test("a page fails on a failing command, a failing job or other output", { skip: reasonToSkip("") }, async (t) => {
  const run = (commands: string, output = "") =>
    runPage(t, blocksOf(`Text\n\`\`\`sh\n${commands}\n\`\`\`\n\n\`\`\`text\n${output}\n\`\`\`\n`), 1000);
  await run("npm test\necho one two three", "one ... three");
  await assert.rejects(run("false\necho after"), /line 2 did not succeed:\nfailed: false/);
  await assert.rejects(
    run("(echo up; exit 3) &\nwhile kill -0 $! 2>/dev/null; do :; done"),
    /background command failed/,
  );
  await assert.rejects(run("echo two one", "one\ntwo"), /did not print/);
});
