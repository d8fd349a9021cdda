import { spawn } from "node:child_process";
import { once } from "node:events";
import type { TestContext } from "node:test";
import { stompgateCommand } from "./runtime.ts";
import { cleanUp } from "./server.ts";

interface Options {
  env?: Record<string, string>;
  cwd?: string;
  /** Runs another build, or runs under a tool such as strace. */
  command?: string[];
}

/** Runs `stompgate` as its own process, which is killed if it outlives the test. */
export function runStompgate(t: TestContext, args: string[], { env, cwd, command = stompgateCommand }: Options = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(STOMPGATE|CONNECTORS_STOMP|KUBEMQ)_/.test(name));
  const child = spawn(command[0], [...command.slice(1), ...args], {
    cwd,
    env: { ...Object.fromEntries(inherited), ...env },
  });
  // Deno's own `kill` sends only a child's first signal, and then hides its exit code.
  child.kill = (signal) => {
    try {
      return child.exitCode === null && child.signalCode === null && process.kill(child.pid as number, signal);
    } catch {
      return false;
    }
  };
  const output = { stdout: "", stderr: "" };
  const watchers = new Set<() => void>();
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (text: string) => {
      output[stream] += text;
      for (const check of watchers) check();
    });
  }
  const exited = once(child, "close").then(([code]) => code as number | null);
  cleanUp(t, () => {
    child.kill("SIGKILL");
    return exited;
  });
  /** Waits until either stream has printed a match. */
  const printed = (pattern: RegExp) =>
    new Promise<RegExpExecArray>((resolve, reject) => {
      const check = () => {
        const match = pattern.exec(output.stdout) ?? pattern.exec(output.stderr);
        if (!match) return;
        watchers.delete(check);
        resolve(match);
      };
      watchers.add(check);
      check();
      exited.then(() => reject(new Error(`exited before printing ${pattern}:\n${output.stdout}${output.stderr}`)));
    });
  return { child, output, exited, printed };
}

/** Starts a server process on free loopback ports and waits until it is ready. */
export async function spawnServer(t: TestContext, args: string[], options: Options = {}) {
  const ports = [
    "CONNECTORS_STOMP_PORT",
    "CONNECTORS_STOMP_TLS_PORT",
    "STOMPGATE_WS_PORT",
    "STOMPGATE_GRPC_PORT",
    "STOMPGATE_ADMIN_PORT",
  ];
  const env = { ...Object.fromEntries(ports.map((name) => [name, "0"])), ...options.env };
  const run = runStompgate(t, args, { ...options, env });
  const ready: Record<string, string> = JSON.parse((await run.printed(/^.*"Stompgate is ready".*\n/m))[0]);
  const portOf = (name: string) => Number(ready[name]?.split(":").at(-1));
  return {
    ...run,
    ready,
    ports: {
      stomp: portOf("stomp"),
      tls: portOf("tls"),
      ws: portOf("ws"),
      grpc: portOf("grpc"),
      admin: portOf("admin"),
    },
  };
}
