import assert from "node:assert/strict";
import { test } from "node:test";
import { createProgram } from "../../src/cli/commands.ts";
import { runtime } from "../support/runtime.ts";
import { commandLine, shell } from "./support.ts";

test("every command prints its own help, and nothing on standard error", async (t) => {
  const { run, succeeds } = shell(t);
  for (const command of createProgram(runtime, {}).commands) {
    const { code, stdout, stderr } = await run([command.name(), "--help"]);
    assert.deepEqual([code, stderr], [0, ""]);
    assert.match(stdout, new RegExp(`^Usage: stompgate ${command.name()} .*\\n\\n\\w.*-h, --help .*\\n$`, "ms"));
  }
  assert.equal(await succeeds("help", "send"), await succeeds("send", "-h"));
  assert.equal(await succeeds("help"), await succeeds("--help"));
});

test("a value may begin with a dash only where it cannot be taken for an option", async (t) => {
  const { succeeds, json, fails } = await commandLine(t);
  await succeeds("send", "/queue/a", "-H", "first:1", "--header=second:a=b", "--", "--lines");
  await Promise.all([
    fails(/'--search <text>' argument missing.*--search=-/, "purge", "a", "--search", "--lines"),
    fails(/'--admin-token <value>' argument missing/, "check", "--admin-token", "--stamp-user"),
  ]);
  const [{ body, tags }] = (await json("peek", "a", "--search=--lines")).messages;
  assert.deepEqual([body, tags.first, tags.second], ["--lines", "1", "a=b"]);
});

test("a switch stands alone or takes a value, and the last of a repeated flag counts", async (t) => {
  const { succeeds, fails } = shell(t, { STOMPGATE_HOST: "0.0.0.0" });
  await Promise.all([
    succeeds("check", "--allow-anonymous", "--port", "x", "--port=1"),
    fails(/found 1 problem/, "check", "--allow-anonymous", "false"),
    fails(/found 1 problem/, "check", "--allow-anonymous", "--allow-anonymous=false"),
  ]);
});

test("piped input is refused once it passes its limit, without waiting for its end", async (t) => {
  const { child, exited, output } = shell(t).start("add-user", "ann", "--users-file", "users");
  child.stdin.write("x".repeat(5000));
  assert.equal(await exited, 1);
  assert.match(output.stderr, /standard input: .* more than 2048 bytes/);
});

test("a usage error shows neither a misspelt option's value nor a control character", async (t) => {
  const { fails } = shell(t);
  await Promise.all([
    fails(/unknown option '--tokn=\.\.\.'(?!.*hunter2)/, "status", "--tokn=hunter2"),
    fails(/unknown option '-p\.\.\.'\n/, "add-user", "ann", "-phunter2"),
    fails(/^[ -~]*unknown command 'a \[2J\\u202eb'[ -~]*\n$/, "a\x1b[2J\u202eb", "--help"),
    fails(/too many arguments/, "--port", "off", "check"),
  ]);
});
