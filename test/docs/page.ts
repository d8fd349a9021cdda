// Runs the ```sh blocks of a Markdown page as a reader would: in order, in one shell, in an empty folder.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { Writable } from "node:stream";
import type { TestContext } from "node:test";
import { freePorts } from "../support/ports.ts";
import { stompgateCommand } from "../support/runtime.ts";
import { cleanUp, temporaryFolder } from "../support/server.ts";

const PATIENCE_MS = 20_000;
/** For a background command that prints nothing when it is ready. */
const SILENT_START_MS = 1500;
const DEFAULT_PORTS = {
  CONNECTORS_STOMP_PORT: "61613",
  CONNECTORS_STOMP_TLS_PORT: "61614",
  STOMPGATE_WS_PORT: "15674",
  STOMPGATE_GRPC_PORT: "50000",
  STOMPGATE_ADMIN_PORT: "61680",
};

/** The one default that no variable moves. A page's own flag comes later, and so wins. */
const DEFAULT_URLS = `case $1 in
  respond) shift; case "$*" in *--stomp*) ;; *) set -- --grpc-url localhost:50000 "$@" ;; esac; set -- respond "$@" ;;
esac
`;

export interface Block {
  line: number;
  commands: string;
  /** The ```text block directly below, with no prose between. "..." in it stands for anything. */
  output?: string;
}

export function blocksOf(markdown: string): Block[] {
  const pattern = /^( *)```sh\n(.*?)^\1```\n(?:\s*```text\n(.*?)^\1```$)?/gms;
  return [...markdown.matchAll(pattern)].map(({ 1: indent, 2: commands, 3: output, index }) => ({
    line: markdown.slice(0, index).split("\n").length,
    commands: commands.replace(new RegExp(`^${indent}`, "gm"), ""),
    output,
  }));
}

/** `npm start` is the server; other npm commands would install, build or test. */
function forThisTest(commands: string) {
  return commands
    .replace(/^((?:\w+=\S* )*)npm start(?: --(?= ))?(.*?)(?: &)?( +#.*)?$/gm, "$1stompgate$2 &")
    .replace(/^(\w+=\S* )*npm .*$/gm, ":");
}

/** Marks each command that ends in "&", so that the test can hold the shell until it is ready. */
function withPauses(commands: string) {
  return commands.replace(/^((?:.*\\\n)*.*[^&\n]&)( +#.*)?$/gm, (_, command: string) => {
    const isServer = /(^|\s)stompgate(\s+(serve|-|\\|&|>))/.test(command) && !/ > /.test(command);
    return `pause starting\n${command}\njobs_started+=($!)\npause ${isServer ? "server" : "client"}`;
  });
}

const PROLOGUE = `set -e
exec 2>&1
jobs_started=()
pause() { echo "<<pause $1>>"; read -r -u 3; }
trap 'echo "failed: $BASH_COMMAND"' ERR
`;

// Statuses from 127 up are those of a job that the page has waited for or stopped.
const EPILOGUE = `for job in "\${jobs_started[@]}"; do
  kill -0 "$job" 2>/dev/null || wait "$job" 2>/dev/null || [ $? -ge 127 ] || { echo "a background command failed"; exit 1; }
done
pause end
`;

function shows(actual: string, expected: string) {
  const squeeze = (text: string) => text.replace(/\s+/g, " ").trim();
  const text = squeeze(actual);
  let at = 0;
  return expected.split(/\n|\.\.\./).every((part) => {
    at = text.indexOf(squeeze(part), at);
    if (at < 0) return false;
    at += squeeze(part).length;
    return true;
  });
}

export async function runPage(t: TestContext, blocks: Block[], patienceMs = PATIENCE_MS) {
  const usual = Object.values(DEFAULT_PORTS);
  const ports = new Map((await freePorts(usual.length)).map((port, index) => [usual[index], String(port)]));
  const remap = (text: string) => text.replace(/\b\d{5}\b/g, (port) => ports.get(port) ?? port);
  const root = temporaryFolder(t);
  for (const folder of ["bin", "work"]) mkdirSync(join(root, folder));
  const command = stompgateCommand.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ");
  const launcher = `#!/bin/sh\n${remap(DEFAULT_URLS)}exec ${command} "$@"\n`;
  writeFileSync(join(root, "bin/stompgate"), launcher, { mode: 0o755 });
  const steps = blocks.map(({ commands }) => `${withPauses(forThisTest(remap(commands)))}pause block\n`);
  writeFileSync(join(root, "page.sh"), PROLOGUE + steps.join("") + EPILOGUE);

  const inherited = Object.entries(process.env).filter(([name]) => !/^(STOMPGATE|CONNECTORS_STOMP|KUBEMQ)_/.test(name));
  const env = {
    ...Object.fromEntries([...inherited, ...Object.entries(DEFAULT_PORTS).map(([name, port]) => [name, remap(port)])]),
    KUBEMQ_STOMP_URL: remap("tcp://localhost:61613"),
    STOMPGATE_LOG_FORMAT: "text",
    PATH: join(root, "bin") + delimiter + process.env.PATH,
  };
  const shell = spawn("bash", [join(root, "page.sh")], {
    cwd: join(root, "work"),
    env,
    detached: true,
    stdio: ["ignore", "pipe", "ignore", "pipe"],
  });
  const closed = once(shell, "close");
  cleanUp(t, async () => {
    try {
      process.kill(-(shell.pid as number), "SIGKILL");
    } catch {
      // The shell and its jobs have all ended by themselves.
    }
    await closed;
  });

  let output = "";
  let wake = () => {};
  shell.stdout?.setEncoding("utf8").on("data", (text: string) => {
    output += text;
    wake();
  });
  shell.on("exit", () => wake());
  const until = (condition: () => boolean, limitMs = patienceMs) =>
    new Promise<boolean>((resolve) => {
      const timer = setTimeout(() => resolve(false), limitMs);
      wake = () => {
        if (!condition() && shell.exitCode === null) return;
        clearTimeout(timer);
        // Lets the last output of a shell that has failed arrive.
        setTimeout(() => resolve(condition()), shell.exitCode === null ? 0 : 50);
      };
      wake();
    });
  const since = (offset: number) => output.slice(offset).replace(/<<pause \w+>>\n/g, "");

  let read = 0;
  let blockStart = 0;
  let jobStart = 0;
  for (let index = 0; ; ) {
    const block = blocks[Math.min(index, blocks.length - 1)];
    const expect = async (problem: string, condition: () => boolean) => {
      if (!(await until(condition))) assert.fail(`the block at line ${block.line} ${problem}:\n${since(blockStart)}`);
    };
    const nextPause = () => /<<pause (\w+)>>\n/.exec(output.slice(read));
    await expect("did not succeed", () => nextPause() !== null);
    const pause = nextPause() as RegExpExecArray;
    read += pause.index + pause[0].length;
    if (pause[1] === "end") return;
    if (pause[1] === "starting") jobStart = read;
    if (pause[1] === "server") await expect("started no server", () => /is ready/.test(since(jobStart)));
    if (pause[1] === "client") await until(() => since(jobStart) !== "", SILENT_START_MS);
    if (pause[1] === "block") {
      const expected = remap(block.output ?? "");
      await expect(`did not print\n${expected}but`, () => shows(since(blockStart), expected));
      if (++index < blocks.length) blockStart = read;
    }
    (shell.stdio[3] as Writable).write("\n");
  }
}
