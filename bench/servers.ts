// Starts each contender on loopback with a fresh store. The peers keep their own defaults for everything else.
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "../test/support/ports.ts";
import { type Target, Wire } from "./wire.ts";

const START_TIMEOUT_MS = 90_000;
const MS_PER_TICK = 10;

export interface Launch {
  readonly command: string[];
  readonly env?: Record<string, string>;
  /** Holds the id of the real server, where the command is a script around it. */
  readonly pidFile?: string;
  /** For a server that listens before it is ready. */
  isReady?(): boolean;
}

export interface Contender {
  readonly name: string;
  readonly protocol: Target["protocol"];
  /** Why it cannot run here. */
  readonly missing: string | undefined;
  readonly hasWebSocket: boolean;
  launch(port: number, wsPort: number, folder: string): Launch | Promise<Launch>;
}

export interface Running {
  readonly target: Target;
  readonly webSocket: Target;
  /** From launch to the first answered CONNECT. */
  readonly startMs: number;
  /** `VmRSS` is resident memory now, and `VmHWM` its peak. */
  memoryKb(field: "VmRSS" | "VmHWM"): number;
  /** These two are totals since the launch. The bytes are those given to the system for files and sockets. */
  cpuMs(): number;
  writtenBytes(): number;
  stop(): Promise<void>;
}

function stompgate(name: string, command: string[]): Contender {
  const otherPorts = ["--grpc-port", "--admin-port"].flatMap((flag) => [flag, "0"]);
  const missing = Bun.which(command[0] as string) ? undefined : `${command[0]} was not found`;
  return {
    name,
    protocol: "stomp",
    missing,
    hasWebSocket: true,
    launch: (port, wsPort) => ({ command: [...command, "--port", `${port}`, "--ws-port", `${wsPort}`, ...otherPorts] }),
  };
}

const rabbitServer = process.env.RABBITMQ_SERVER ?? Bun.which("rabbitmq-server") ?? "";
const activeHome = process.env.ACTIVEMQ_HOME ?? "/usr/share/activemq";
const activeJar = join(activeHome, "bin", "activemq.jar");
const artemisScript = resolve(process.env.ARTEMIS_HOME ?? "/opt/artemis", "bin", "artemis");

export const BINARY = stompgate("Stompgate", [resolve("dist/stompgate")]);
export const ON_NODE = stompgate("on Node", [process.env.BENCH_NODE ?? "node", resolve("dist/main.js")]);
export const ON_DENO = stompgate("on Deno", [
  resolve("node_modules/.bin/deno"),
  "run",
  "-A",
  resolve("runtime/deno/main.ts"),
]);

export const RABBITMQ: Contender = {
  name: "RabbitMQ",
  protocol: "stomp",
  missing: existsSync(rabbitServer) ? undefined : "put rabbitmq-server on PATH, or its path in RABBITMQ_SERVER",
  hasWebSocket: true,
  async launch(port, wsPort, folder) {
    const config = {
      "stomp.listeners.tcp.default": `127.0.0.1:${port}`,
      "web_stomp.tcp.ip": "127.0.0.1",
      "web_stomp.tcp.port": wsPort,
      "listeners.tcp": "none",
      "distribution.listener.interface": "127.0.0.1",
    };
    const inFolder = (name: string): string => join(folder, name);
    writeFileSync(
      inFolder("bench.conf"),
      Object.entries(config)
        .map(([key, value]) => `${key} = ${value}\n`)
        .join(""),
    );
    const env = {
      HOME: folder,
      // Erlang is beside the script, or in the bin folder of the installation that holds it.
      PATH: [dirname(rabbitServer), resolve(rabbitServer, "../../../../bin"), process.env.PATH].join(":"),
      ERL_EPMD_ADDRESS: "127.0.0.1",
      RABBITMQ_NODENAME: `bench${port}@localhost`,
      RABBITMQ_DIST_PORT: `${await freePort()}`,
      RABBITMQ_CONFIG_FILE: inFolder("bench.conf"),
      RABBITMQ_ENABLED_PLUGINS: "rabbitmq_stomp,rabbitmq_web_stomp",
      RABBITMQ_ENABLED_PLUGINS_FILE: inFolder("enabled"),
      RABBITMQ_MNESIA_BASE: inFolder("store"),
      RABBITMQ_LOG_BASE: inFolder("logs"),
      RABBITMQ_PID_FILE: inFolder("beam.pid"),
    };
    return { command: [rabbitServer], env, pidFile: env.RABBITMQ_PID_FILE };
  },
};

export const ACTIVEMQ: Contender = {
  name: "ActiveMQ",
  protocol: "stomp",
  missing: existsSync(activeJar) ? undefined : "install ActiveMQ Classic, and set ACTIVEMQ_HOME",
  hasWebSocket: false,
  launch(port, _wsPort, folder) {
    const properties = Object.entries({ home: activeHome, base: folder, conf: folder, data: folder }).map(
      ([key, value]) => `-Dactivemq.${key}=${value}`,
    );
    return {
      command: [
        "java",
        "-Xmx1g",
        ...properties,
        "-jar",
        activeJar,
        "start",
        `broker:(stomp://127.0.0.1:${port})?persistent=true&useJmx=false&schedulerSupport=true`,
      ],
    };
  },
};

export const ARTEMIS: Contender = {
  name: "Artemis",
  protocol: "stomp",
  missing: existsSync(artemisScript) ? undefined : "unpack ActiveMQ Artemis, and set ARTEMIS_HOME",
  hasWebSocket: true,
  launch(port, wsPort, folder) {
    const options = "--silent --allow-anonymous --user guest --password guest --no-web --no-autotune --nio";
    execFileSync(artemisScript, ["create", folder, ...options.split(" ")], { stdio: "ignore" });
    // Most installations set these prefixes, and names without one mean the same as on a stock acceptor.
    const stomp = "protocols=STOMP;anycastPrefix=/queue/;multicastPrefix=/topic/";
    const acceptors = [port, wsPort].map(
      (each) => `<acceptor name="stomp${each}">tcp://127.0.0.1:${each}?${stomp}</acceptor>`,
    );
    const file = join(folder, "etc", "broker.xml");
    const stock = readFileSync(file, "utf8");
    writeFileSync(file, stock.replace(/<acceptors>.*<\/acceptors>/s, `<acceptors>${acceptors.join("")}</acceptors>`));
    return { command: [join(folder, "bin", "artemis"), "run"] };
  },
};

/** Releases of NATS differ much in speed, so each is named by its version. */
function nats(program: string): Contender {
  const found = Bun.which(program);
  return {
    name: `NATS ${found ? /\d+\.\d+/.exec(execFileSync(found, ["--version"], { encoding: "utf8" })) : program}`,
    protocol: "nats",
    missing: found ? undefined : "put nats-server on PATH, or the paths of several in NATS_SERVERS",
    hasWebSocket: true,
    launch(port, wsPort, folder) {
      writeFileSync(join(folder, "bench.conf"), `websocket { listen: "127.0.0.1:${wsPort}", no_tls: true }`);
      return { command: [program, "--config", "bench.conf", "--addr", "127.0.0.1", "--port", `${port}`] };
    },
  };
}

export const NATS_RELEASES = (process.env.NATS_SERVERS ?? "nats-server").split(",").map(nats);

export function withFlags(...flags: string[]): (launch: Launch) => Launch {
  return (launch) => ({ ...launch, command: [...launch.command, ...flags] });
}

/** Gives RabbitMQ or Stompgate an export to load. RabbitMQ then has only the users that are in it. */
export function withDefinitions(definitions: object): (launch: Launch, folder: string) => Launch {
  return (launch, folder) => {
    const file = join(folder, "definitions.json");
    const config = launch.env?.RABBITMQ_CONFIG_FILE;
    writeFileSync(file, JSON.stringify(definitions));
    if (!config) return withFlags("--profile", "rabbitmq", "--definitions-file", file)(launch);
    appendFileSync(config, `load_definitions = ${file}\n`);
    const log = join(folder, "logs", `${launch.env?.RABBITMQ_NODENAME}.log`);
    return {
      ...launch,
      isReady: () => existsSync(log) && readFileSync(log, "utf8").includes("Server startup complete"),
    };
  };
}

/** `adjust` changes how it is launched. */
export async function start(
  contender: Contender,
  adjust = (launch: Launch, _folder: string): Launch => launch,
): Promise<Running> {
  const folder = mkdtempSync(join(tmpdir(), "stompgate-bench-"));
  const target: Target = { protocol: contender.protocol, transport: "tcp", port: await freePort() };
  const webSocket: Target = { ...target, transport: "ws", port: await freePort() };
  const { command, env, pidFile, isReady } = adjust(
    await contender.launch(target.port, webSocket.port, folder),
    folder,
  );
  const launchedAt = performance.now();
  // In its own process group, so that a launcher script's children end with it.
  const child = spawn(command[0] as string, command.slice(1), {
    cwd: folder,
    env: { ...process.env, ...env },
    stdio: "ignore",
    detached: true,
  });
  const exited = once(child, "exit");
  const kill = (): void =>
    void (child.exitCode === null && child.signalCode === null && process.kill(-(child.pid as number), "SIGKILL"));
  process.on("exit", kill);
  (await firstConnection(target, child, contender.name, isReady)).close();
  const startMs = performance.now() - launchedAt;
  const pid = pidFile ? readFileSync(pidFile, "utf8").trim() : child.pid;
  const about = (file: string): string => readFileSync(`/proc/${pid}/${file}`, "utf8");
  return {
    target,
    webSocket,
    startMs,
    memoryKb: (field) => Number(new RegExp(`${field}:\\s*(\\d+)`).exec(about("status"))?.[1]),
    cpuMs() {
      const [user, system] = about("stat").split(") ")[1]?.split(" ").slice(11, 13) ?? [];
      return (Number(user) + Number(system)) * MS_PER_TICK;
    },
    writtenBytes: () => Number(/wchar: (\d+)/.exec(about("io"))?.[1]),
    async stop() {
      process.off("exit", kill);
      kill();
      await exited;
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

async function firstConnection(
  target: Target,
  child: ChildProcess,
  name: string,
  isReady = (): boolean => true,
): Promise<Wire> {
  for (
    const deadline = Date.now() + START_TIMEOUT_MS;
    child.exitCode === null && Date.now() < deadline;
    await sleep(4)
  ) {
    const wire = isReady() ? await Wire.connect(target).catch(() => undefined) : await sleep(100);
    if (wire) return wire;
  }
  throw new Error(`${name} did not start`);
}

export async function using<T>(starting: Promise<Running>, work: (server: Running) => Promise<T>): Promise<T> {
  const server = await starting;
  return work(server).finally(server.stop);
}
