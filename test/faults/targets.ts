// The servers that a workload can run against: one in this process, or a process that can be killed and started again.
import { readdirSync, readFileSync } from "node:fs";
import type { TestContext } from "node:test";
import { runStompgate } from "../support/process.ts";
import { stompgateCommand } from "../support/runtime.ts";
import { cleanUp, type TestServer, temporaryFolder } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";
import { KIB } from "./support.ts";
import { type Target, Workload, type WorkloadOptions } from "./workload.ts";

type Depth = { depth: number | null; delayed: number | null };

function totalOf(channels: Depth[]) {
  return channels.reduce((total, { depth, delayed }) => total + (depth ?? 0) + (delayed ?? 0), 0);
}

export function targetOf({ ports, broker }: TestServer): Target {
  return {
    port: ports.stomp,
    queued: async (search) =>
      totalOf((await broker.channels.list({ pattern: "queues", search, offset: 0, limit: 100 })).channels),
  };
}

export function startWorkload(t: TestContext, target: Target, options?: WorkloadOptions) {
  const workload = new Workload(target, options);
  cleanUp(t, () => workload.stop());
  return workload;
}

export class ServerProcess implements Target {
  readonly folder: string;
  port: number | undefined;
  admin = "";
  run!: ReturnType<typeof runStompgate>;
  readonly #t: TestContext;
  readonly #command: string[];
  readonly #env: Record<string, string>;

  constructor(t: TestContext, command = stompgateCommand, env: Record<string, string> = {}) {
    this.folder = env.STOMPGATE_DATA_DIR ?? temporaryFolder(t);
    this.#t = t;
    this.#command = command;
    this.#env = {
      STOMPGATE_HOST: "127.0.0.1",
      CONNECTORS_STOMP_PORT: "0",
      STOMPGATE_ADMIN_PORT: "0",
      STOMPGATE_WS_PORT: "off",
      STOMPGATE_GRPC_PORT: "off",
      STOMPGATE_DATA_DIR: this.folder,
      ...env,
    };
  }

  /** Does not wait for it. `wrapper` is a tool to run it under. */
  spawn(wrapper: string[] = []) {
    this.run = runStompgate(this.#t, [], { command: [...wrapper, ...this.#command], env: this.#env });
  }

  async start(wrapper: string[] = []) {
    this.spawn(wrapper);
    const ready = JSON.parse((await this.run.printed(/^.*"Stompgate is ready".*\n/m))[0]);
    this.port = Number(new URL(ready.stomp).port);
    this.admin = ready.admin;
    return this;
  }

  /** Gives the exit code. The port is forgotten first, since another program may get it next. */
  stop(signal: "SIGKILL" | "SIGTERM") {
    this.port = undefined;
    this.run.child.kill(signal);
    return this.run.exited;
  }

  async connect(headers = {}) {
    const client = await StompClient.connect(this.port as number, headers);
    cleanUp(this.#t, () => client.destroy());
    return client;
  }

  async channels(pattern: string, search: string) {
    const response = await fetch(`${this.admin}/api/channels?pattern=${pattern}&search=${search}`);
    return JSON.parse(await response.text()).data.channels as Depth[];
  }

  async queued(search: string) {
    return totalOf(await this.channels("queues", search));
  }

  /** Resident bytes now, or at their highest. Linux only, like `descriptors`. */
  memory(figure: "VmRSS" | "VmHWM" = "VmRSS") {
    const status = readFileSync(`/proc/${this.run.child.pid}/status`, "utf8");
    return Number(new RegExp(`${figure}:\\s*(\\d+)`).exec(status)?.[1]) * KIB;
  }

  descriptors() {
    return readdirSync(`/proc/${this.run.child.pid}/fd`).length;
  }
}
