import { X509Certificate } from "node:crypto";
import { accessSync, constants, existsSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import process from "node:process";
import type { Command } from "commander";
import { type AccessSettings, readAccessFiles } from "../../access/access-files.ts";
import { loadFile } from "../../access/files.ts";
import { requiresLoginWith } from "../../access/open.ts";
import { TO_PEM } from "../../access/pem.ts";
import { Tokens } from "../../access/tokens/tokens.ts";
import { systemClock } from "../../broker/clock.ts";
import { requireSessions } from "../../embedded/journal/member.ts";
import { IN_MEMORY } from "../../embedded/storage/file/data-folder.ts";
import { readEndpoint } from "../../kubemq/client/link/endpoint.ts";
import { readDefinitions } from "../../server/definitions/read.ts";
import { readQueueRules } from "../../server/foundation.ts";
import { refuseOpenDoor } from "../../server/launch.ts";
import { givenFor, readSettings, SETTINGS, type SettingFlags, type Settings } from "../../server/settings.ts";
import { counted } from "../format.ts";
import { messageOf, print, printable } from "../terminal.ts";
import { addSettingFlags } from "./flags.ts";
import { unknownVariables } from "./unknown-variables.ts";

/** A start stops at its first bad file, so each of these groups of settings is also read without the rest. */
const ACCESS_GROUPS = [/^tls/, /^users/, /^jw/, /^policy/];

type Warn = (warning: string) => void;

export function defineCheck(command: Command): void {
  addSettingFlags(command)
    .description(
      "Reads the settings and every file that they name, as a start would, and lists the problems. It exits with 1 " +
        "if there is any. It opens no port, no connection and no database, so it can run beside the server.\n" +
        "Its options are those of serve, each also an environment variable.",
    )
    .action(check);
}

async function check(flags: SettingFlags): Promise<void> {
  const warnings = new Set(unknownVariables(process.env));
  const { settings, refused } = readGoodSettings(flags);
  const problems = new Set(refused.values());
  for (const step of stepsFor(settings, (warning) => warnings.add(warning))) {
    try {
      await step();
    } catch (error) {
      const { cause } = error as Error;
      const found: string[] =
        cause instanceof AggregateError
          ? cause.errors.map((each) => `STOMPGATE_DEFINITIONS_FILE: ${each}`)
          : [messageOf(error)];
      // A refused setting was left out, so a problem that names that setting only follows from the refusal.
      for (const problem of found) if (!problem.split(/\W+/).some((word) => refused.has(word))) problems.add(problem);
    }
  }
  const lines = [...[...warnings].map((each) => `warning: ${each}`), ...[...problems].map((each) => `error: ${each}`)];
  await print(lines.map((line) => `${printable(line)}\n`).join(""));
  if (problems.size > 0) throw new Error(`found ${counted(problems.size, "problem")}`);
  await print("The settings and their files are good\n");
}

/** Takes the settings in one at a time, so that a bad one hides no other. `refused` has each error by variable. */
function readGoodSettings(flags: SettingFlags): { settings: Settings; refused: Map<string, string> } {
  const refused = new Map<string, string>();
  let good = {};
  for (const setting of SETTINGS) {
    const more = { ...good, [setting.key]: givenFor(setting, process.env, flags) };
    try {
      readSettings({}, more);
      good = more;
    } catch (error) {
      refused.set(setting.variable, messageOf(error));
    }
  }
  return { settings: readSettings({}, good), refused };
}

/** Each step throws the problem that it finds. Two steps may find the same problem. */
function stepsFor(settings: Settings, warn: Warn): (() => unknown)[] {
  const groups = ACCESS_GROUPS.map((group) => SETTINGS.filter(({ key }) => group.test(key)));
  const files = groups.flat().filter(({ key }) => key.endsWith("File") && settings[key]);
  const { kubemqAddress } = settings;
  return [
    ...groups.map((group) => () => checkAccess(Object.fromEntries(group.map(({ key }) => [key, settings[key]])), warn)),
    ...files.map(
      ({ key, variable }) =>
        () =>
          loadFile(variable, String(settings[key]), () => {}, key.startsWith("tls") ? { ifNotText: TO_PEM } : {}),
    ),
    () => checkAccess(settings, warn),
    async () => {
      const { users } = await readDefinitions(settings, { warn });
      refuseOpenDoor(settings, { requiresLogin: requiresLoginWith(settings) || users.size > 0 });
    },
    () => readQueueRules(settings),
    () => (kubemqAddress ? readEndpoint(settings) : checkDataFolder(settings.dataDir)),
    () => settings.postgresUrl && requireSessions(),
    () => checkPorts(settings),
  ];
}

async function checkAccess(settings: AccessSettings, warn: Warn): Promise<void> {
  const tokens = new Tokens(settings, systemClock, { info() {}, warn });
  const { tokenKeys, certificates } = await readAccessFiles(settings);
  // `use` warns of a weak key. But with a key set's URL it would also fetch the set, and check opens no connection.
  if (tokenKeys && !settings.jwksUrl) tokens.use(tokenKeys);
  const validTo = certificates && new X509Certificate(certificates.cert).validTo;
  if (validTo && Date.parse(validTo) < Date.now())
    warn(`The certificate in ${settings.tlsCertFile} expired on ${validTo}`);
}

/** A start would make the folder, so what counts is the nearest one that exists. */
function checkDataFolder(dataDir: string): void {
  if (dataDir === IN_MEMORY) return;
  let nearest = resolve(dataDir);
  while (!existsSync(nearest) && nearest !== dirname(nearest)) nearest = dirname(nearest);
  const subject = `cannot use the data folder ${resolve(dataDir)}, set by STOMPGATE_DATA_DIR (--data-dir)`;
  if (!statSync(nearest).isDirectory()) throw new Error(`${subject}: ${nearest} is a file, not a folder`);
  try {
    accessSync(nearest, constants.W_OK);
  } catch (cause) {
    throw new Error(`${subject}: this user cannot write in ${nearest}`, { cause });
  }
}

function checkPorts(settings: Settings): void {
  const unused = [!settings.tlsCertFile && "tlsPort", settings.kubemqAddress && "grpcPort"];
  const fixed = SETTINGS.filter(
    ({ key }) => /^port$|Port$/.test(key) && !unused.includes(key) && Number(settings[key]),
  );
  const clashing = fixed.filter((one) =>
    fixed.some((other) => other !== one && settings[other.key] === settings[one.key]),
  );
  const named = clashing.map(({ key, variable }) => `${variable} is ${settings[key]}`);
  if (named.length > 0) throw new Error(`each listener needs a port of its own, but ${named.join(" and ")}`);
}
