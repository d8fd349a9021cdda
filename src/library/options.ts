// What `startServer` takes, and how that becomes the server's settings.
import type { PolicyRuleInput } from "../access/policy/policy-file.ts";
import type { QueueRuleInput } from "../server/queues-file.ts";
import { type ParsedSettings, parseSettings, type Settings } from "../server/settings.ts";
import type { ApplicationLogger } from "../telemetry/logger.ts";
import { LOG_LEVELS } from "../telemetry/telemetry.ts";
import type { AdminAccess } from "./mounted-admin.ts";

/** A value may also be written as its environment variable would have it. */
type Written<Value> = Value extends number | boolean
  ? Value | `${Value}`
  : Value extends string[]
    ? Value | string
    : Value;

type SettingOptions = {
  [Key in Exclude<keyof ParsedSettings, "postgresUrl" | "postgresSchema" | "leaseSeconds">]?:
    | Written<ParsedSettings[Key]>
    | undefined;
};

/** Any setting but a group's, by its flag's name in camel case: `--max-deliveries` is `maxDeliveries`. */
export interface ServerOptions extends SettingOptions, AdminAccess {
  /** What `policyFile` would hold. `reload` reads each of these three objects again. */
  policy?: readonly PolicyRuleInput[] | undefined;
  /** What `queuesFile` would hold. */
  queues?: readonly QueueRuleInput[] | undefined;
  /** What `definitionsFile` would hold. */
  definitions?: object | undefined;
  /** Gets the log in place of standard output, from the level `info` on unless `logLevel` says otherwise. */
  logger?: ApplicationLogger | undefined;
}

const DEFAULTS: ServerOptions = {
  dataDir: ":memory:",
  port: 0,
  tlsPort: 0,
  wsPort: "off",
  grpcPort: "off",
  adminPort: "off",
};

export function settingsOf({ authorizeAdmin, logger, policy, queues, definitions, ...rest }: ServerOptions): Settings {
  if (authorizeAdmin !== undefined && typeof authorizeAdmin !== "function")
    throw new TypeError("authorizeAdmin must be a function that takes a Request and returns true to allow it");
  if (logger !== undefined && LOG_LEVELS.some((level) => level !== "silent" && typeof logger?.[level] !== "function"))
    throw new TypeError("logger must have the methods debug, info, warn and error, as console has");
  const given = Object.fromEntries(Object.entries(rest).filter(([, value]) => value !== undefined));
  if ("postgresUrl" in given)
    throw new TypeError("postgresUrl is for the stompgate command, since an embedded server cannot stand by");
  const inline = Object.entries({ policy, queues, definitions }).flatMap(([option, content]) => {
    if (content === undefined) return [];
    if (`${option}File` in given) throw new TypeError(`give ${option} or ${option}File, not both`);
    return [[`${option}File`, { option, content }]];
  });
  const settings = parseSettings({ ...DEFAULTS, logLevel: logger ? "info" : "silent", ...given });
  return { ...settings, ...Object.fromEntries(inline) };
}
