// The client libraries, and how each one's example is built and run. Commands run in the example's folder.
import { execFile, spawnSync } from "node:child_process";
import { resolve } from "node:path";
import { promisify } from "node:util";

export interface Library {
  language: string;
  name: string;
  /** From the repository root. */
  folder: string;
  /** Each of these succeeds where the toolchain is installed. */
  needs?: string[][];
  build?: string[][];
  run: string[];
  /** `run` takes a WebSocket address, or is a relay for the stompjs tour to go through. */
  via?: "websocket" | "relay";
  noHeartBeats?: true;
  /** It cannot put stompgate-responder on a SUBSCRIBE, so its tour has no Answer step. */
  cannotAnswer?: true;
  /** Cannot be installed everywhere, so CI may skip it and the table leaves it out. */
  optional?: true;
}

export type Buildable = Pick<Library, "folder" | "needs" | "build">;

export const pythonVenv = {
  needs: [["python3", "-c", "import ensurepip"]],
  build: [
    ["python3", "-m", "venv", ".venv"],
    [".venv/bin/pip", "install", "--quiet", "--disable-pip-version-check", "-r", "requirements.txt"],
  ],
};
export const maven = { needs: [["mvn", "--version"]], build: [["mvn", "--quiet", "--batch-mode", "package"]] };
export const java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-jar"];
const goBinary = resolve(".build/examples/go-tour");

export const STOMPJS: Library = {
  language: "JavaScript",
  name: "@stomp/stompjs",
  folder: "examples/stompjs",
  run: ["node", "tour.mjs"],
  via: "websocket",
};

export const RELAY: Library = {
  language: "Java",
  name: "Spring broker relay",
  folder: "examples/spring-relay",
  ...maven,
  run: [...java, "target/relay.jar", "--server.port=0", "--server.address=127.0.0.1"],
  via: "relay",
};

export const LIBRARIES: Library[] = [
  {
    language: "Go",
    name: "go-stomp",
    folder: "examples/go",
    needs: [["go", "version"]],
    build: [["go", "build", "-buildvcs=false", "-o", goBinary]],
    run: [goBinary],
  },
  {
    language: "Python",
    name: "stomp.py",
    folder: "examples/python",
    ...pythonVenv,
    run: [".venv/bin/python", "tour.py"],
  },
  {
    language: "Java",
    name: "Spring ReactorNettyTcpStompClient",
    folder: "examples/spring-client",
    ...maven,
    run: [...java, "target/tour.jar"],
  },
  RELAY,
  { language: "JavaScript", name: "stompit", folder: "examples/stompit", run: ["node", "tour.mjs"] },
  STOMPJS,
  {
    language: "Ruby",
    name: "stomp gem",
    folder: "examples/ruby",
    needs: [["ruby", "-rstomp", "-e", ""]],
    run: ["ruby", "tour.rb"],
  },
  {
    language: "Rust",
    name: "async-stomp",
    folder: "examples/rust",
    needs: [["cargo", "--version"]],
    build: [["cargo", "build", "--quiet", "--target-dir", "target"]],
    run: ["target/debug/tour"],
  },
  {
    language: "Perl",
    name: "Net::Stomp",
    folder: "examples/perl",
    needs: [["perl", "-MNet::Stomp", "-e", "1"]],
    run: ["perl", "tour.pl"],
    noHeartBeats: true,
  },
  {
    language: "PHP",
    name: "stomp extension",
    folder: "examples/php",
    needs: [["php", "--ri", "stomp"]],
    run: ["php", "tour.php"],
    noHeartBeats: true,
  },
  {
    language: "C#",
    name: "Stomp.Net's frames",
    folder: "test/interop/clients",
    run: [process.execPath, "stomp-net-frames.ts"],
    cannotAnswer: true,
  },
  {
    language: "C#",
    name: "Stomp.Net",
    folder: "examples/csharp",
    needs: [["dotnet", "restore", "--disable-build-servers"]],
    build: [["dotnet", "build", "--no-restore", "--disable-build-servers", "--output", "bin/tour"]],
    run: ["dotnet", "bin/tour/Tour.dll"],
    cannotAnswer: true,
    optional: true,
  },
];

/** The first check that fails on this machine, if any does. */
export function missingFor({ needs = [], folder }: Buildable) {
  const fails = ([program, ...args]: string[]) =>
    spawnSync(program, args, { cwd: folder, stdio: "ignore", timeout: 120_000 }).status !== 0;
  return needs.find(fails)?.join(" ");
}

export async function build({ build = [], folder }: Buildable) {
  for (const [program, ...args] of build) {
    await promisify(execFile)(program, args, { cwd: folder, timeout: 600_000 }).catch((error) => {
      throw new Error(`in ${folder}: ${error.message}${error.stdout ?? ""}`);
    });
  }
}
