import { z } from "zod";
import type { FileSource } from "../access/files.ts";
import { isLoopback } from "../access/network/origins.ts";
import { PROFILE_NAMES, type ProfileSettings, SWITCHES } from "../profiles/settings.ts";
import { DEFINITIONS } from "../profiles/tables.ts";
import { LOG_LEVELS } from "../telemetry/telemetry.ts";
import { budgetWithin, containerMemoryLimit } from "./memory-guard.ts";

const MIB = 1024 * 1024;

export interface SettingInfo {
  readonly variable: string;
  readonly accepts: string;
  readonly about: string;
  readonly secret?: boolean;
}

interface SettingType<T extends z.ZodType> {
  readonly schema: T;
  readonly accepts: string;
}

const registry = z.registry<SettingInfo>();

function wholeNumber(min: number, max: number): SettingType<z.ZodType<number, number | string>> {
  const digits = z.string().trim().regex(/^\d+$/).transform(Number);
  return {
    schema: z.union([z.number(), digits]).pipe(z.int().min(min).max(max)),
    accepts: `a whole number from ${min} to ${max}`,
  };
}

function oneOf<const T extends readonly [string, ...string[]]>(
  ...values: T
): SettingType<z.ZodEnum<{ [V in T[number]]: V }>> {
  return { schema: z.enum(values), accepts: `one of ${values.join(", ")}` };
}

function listOf(
  item: z.ZodType<string, string>,
  accepts: string,
  least = 0,
  separator = /[\s,]/,
): SettingType<z.ZodType<string[], string[] | string>> {
  const split = (list: string): string[] => list.split(separator).flatMap((each) => each.trim() || []);
  return {
    schema: z.union([z.array(z.string()), z.string().transform(split)]).pipe(z.array(item).min(least)),
    accepts,
  };
}

const port = {
  schema: z.union([z.literal("off"), wholeNumber(0, 65535).schema]),
  accepts: "a port from 1 to 65535, 0 for any free port, or off",
};
const onOff = { schema: z.union([z.boolean(), z.stringbool()]), accepts: "true or false" };
const text = { schema: z.string().min(1), accepts: "any text" };
const path = { schema: z.string().min(1), accepts: "a path" };
const host = {
  schema: z
    .string()
    .trim()
    .regex(/^[\w.:%-]+$/),
  accepts: "an IP address or host name",
};
const kubemqAddress = {
  schema: z
    .string()
    .trim()
    .regex(/^((https?|grpcs?):\/\/)?([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?\/?$/)
    .refine((address) => URL.canParse(address.includes("://") ? address : `grpc://${address}`)),
  accepts: "host:port, or an http, https, grpc or grpcs URL",
};
/** `pg` passes over any other parameter, so a misspelt `sslmode` would leave TLS off. */
const POSTGRES_PARAMETER =
  /^(sslmode=(disable|prefer|require|verify-ca|verify-full)$|(ssl(rootcert|cert|key)|host|port|user|password|options)=)/;
const postgresUrl = {
  schema: z
    .string()
    .trim()
    // An @ after the host means that part of the password would be taken for the database's name, which is shown.
    .regex(/^postgres(ql)?:\/\/[^/?#]*([/?][^@#]*)?$/)
    .refine((text) => {
      const url = URL.canParse(text) ? new URL(text) : undefined;
      return (
        url && !url.host.includes(",") && [...url.searchParams].every((pair) => POSTGRES_PARAMETER.test(pair.join("=")))
      );
    }),
  accepts:
    "a URL such as postgres://user:password@host:5432/database?sslmode=verify-full, with one host, any / ? or # in the password percent-encoded, and no parameters but a valid sslmode, sslrootcert, sslcert, sslkey, host, port, user, password and options",
};
const origins = listOf(
  z.union([z.enum(["*", "null", "file://"]), z.url().refine((url) => URL.canParse(url) && new URL(url).host !== "")]),
  "origins such as https://app.example.com, capacitor://localhost, file:// or null, separated by commas, or *",
);
const ipRanges = listOf(
  z.union([z.ipv4(), z.ipv6(), z.cidrv4(), z.cidrv6()]),
  "IP addresses or ranges such as 10.0.0.0/8, separated by commas",
);
const names = listOf(z.string().min(1), "one name, or several separated by commas", 1, /,/);
const keySetUrl = {
  schema: z
    .string()
    .trim()
    .refine((text) => {
      const url = URL.canParse(text) ? new URL(text) : undefined;
      const isSafe = url?.protocol === "https:" || (url?.protocol === "http:" && isLoopback(url.hostname));
      return isSafe && !url.username && !url.password;
    }),
  accepts: "an https URL, or an http one on loopback, with no login in it",
};
// biome-ignore format: reads as a table
const jwtAlgorithm = oneOf("HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519");

function setting<T extends z.ZodType>(
  variable: string,
  kind: SettingType<T>,
  fallback: z.core.util.NoUndefined<z.output<T>>,
  about: string,
): z.ZodDefault<T> {
  const schema = kind.schema.default(fallback);
  registry.add(schema, { variable, accepts: kind.accepts, about });
  return schema;
}

function optional<T extends z.ZodType>(
  variable: string,
  kind: SettingType<T>,
  about: string,
  secret = false,
): z.ZodOptional<T> {
  const schema = kind.schema.optional();
  registry.add(schema, { variable, accepts: kind.accepts, about, secret });
  return schema;
}

// biome-ignore format: one setting to a line reads as a table
const schema = z.strictObject({
  host: setting("STOMPGATE_HOST", host, "localhost", "Where every listener binds; localhost is both IPv4 and IPv6 loopback"),
  port: setting("CONNECTORS_STOMP_PORT", port, 61613, "STOMP over TCP"),
  tlsPort: setting("CONNECTORS_STOMP_TLS_PORT", port, 61614, "STOMP over TLS, once there is a certificate"),
  wsPort: setting("STOMPGATE_WS_PORT", port, 15674, "STOMP over WebSocket"),
  grpcPort: setting("STOMPGATE_GRPC_PORT", port, 50000, "KubeMQ's gRPC service, on the embedded broker"),
  adminPort: setting("STOMPGATE_ADMIN_PORT", port, 61680, "Dashboard, API, metrics and probes"),

  dataDir: setting("STOMPGATE_DATA_DIR", path, "./stompgate-data", "The embedded broker's folder; :memory: keeps nothing on disk"),
  maxDeliveries: setting("STOMPGATE_MAX_DELIVERIES", wholeNumber(1, 1_000_000), 1024, "Deliveries before a queue message becomes a dead letter"),
  queuesFile: optional("STOMPGATE_QUEUES_FILE", path, "Rules that give queues their own retries, limits and order"),
  definitionsFile: optional("STOMPGATE_DEFINITIONS_FILE", path, "RabbitMQ's export of virtual hosts, users, permissions, exchanges, queues and policies"),
  defaultVhost: setting("STOMPGATE_DEFAULT_VHOST", names, [], "More names for the default virtual host, besides /"),
  vhostMaxBytes: setting("STOMPGATE_VHOST_MAX_BYTES", wholeNumber(0, 2 ** 50), 0, "Bytes that each declared virtual host may keep, unless the definitions give it max-bytes; 0 is no limit"),
  storeRetentionHours: setting("STOMPGATE_STORE_RETENTION_HOURS", wholeNumber(0, 1_000_000), 168, "How long the embedded store keeps a message; 0 is for ever"),
  storeMaxBytes: setting("STOMPGATE_STORE_MAX_BYTES", wholeNumber(0, 2 ** 50), 0, "Bytes of bodies in the embedded store, past which its oldest messages go; 0 is no limit"),

  postgresUrl: optional("STOMPGATE_POSTGRES_URL", postgresUrl, "A PostgreSQL for the journal; the servers that share it form a group, in which one is active", true),
  postgresSchema: setting("STOMPGATE_POSTGRES_SCHEMA", { schema: z.string().trim().regex(/^(?!pg_)[a-z_][a-z\d_]{0,49}$/), accepts: "up to 50 lower-case letters, digits and _, not beginning with a digit or pg_" }, "stompgate", "The schema for the group's tables"),
  leaseSeconds: setting("STOMPGATE_LEASE_SECONDS", wholeNumber(1, 600), 3, "How long a group's active server may be silent before another takes over"),

  kubemqAddress: optional("KUBEMQ_ADDRESS", kubemqAddress, "A KubeMQ server to use instead of the embedded broker"),
  kubemqToken: optional("KUBEMQ_TOKEN", text, "The token to give KubeMQ", true),
  kubemqTlsCaFile: optional("KUBEMQ_TLS_CA_FILE", path, "The CA that signed KubeMQ's certificate; turns TLS on"),
  kubemqClientId: setting("KUBEMQ_CLIENT_ID", { schema: z.string().regex(/^[\w-]+$/), accepts: "letters, digits, _ and -" }, "stompgate", "How every ClientID that the gateway gives KubeMQ begins"),
  kubemqGraceSeconds: setting("STOMPGATE_KUBEMQ_GRACE_SECONDS", wholeNumber(1, 3600), 10, "How long a frame waits for KubeMQ to come back"),
  kubemqMaxMessageBytes: setting("STOMPGATE_KUBEMQ_MAX_MESSAGE_BYTES", wholeNumber(4096, 1024 * MIB), 100 * MIB, "The size limit that the KubeMQ server is set to"),

  profile: setting("STOMPGATE_PROFILE", oneOf(...PROFILE_NAMES), "kubemq", "The broker to stand in for; it changes the defaults of the ten settings below, and of STOMPGATE_MAX_DELIVERIES"),
  transactions: setting(SWITCHES.transactions, onOff, false, "Allow BEGIN, COMMIT and ABORT"),
  selectors: setting(SWITCHES.selectors, onOff, false, "Allow a selector on SUBSCRIBE"),
  durableSubscriptions: setting(SWITCHES.durableSubscriptions, onOff, true, "Allow durable and shared subscriptions, and virtual topics"),
  temporaryQueues: setting(SWITCHES.temporaryQueues, onOff, false, "Allow /temp-queue/, /temp-topic/ and auto-delete queues"),
  looseNames: setting(SWITCHES.looseNames, onOff, false, "Allow colons, semicolons, inner spaces and empty segments in names"),
  foreignHeaders: setting(SWITCHES.foreignHeaders, onOff, false, "Act on delay, expiration and expires instead of passing them as tags"),
  echoDestination: setting(SWITCHES.echoDestination, onOff, false, "Spell a MESSAGE's destination the way its subscriber did"),
  defaultPattern: setting("CONNECTORS_STOMP_DEFAULT_PATTERN", oneOf("events", "queues", "store", "none"), "events", "The pattern of a destination with no known prefix"),
  heartbeatMs: setting("CONNECTORS_STOMP_HEARTBEAT_MS", wholeNumber(0, 86_400_000), 10_000, "The heart-beat interval offered; 0 offers none"),
  queueAckTimeoutSeconds: setting("CONNECTORS_STOMP_QUEUE_ACK_TIMEOUT_SECONDS", wholeNumber(0, 604_800), 30, "How long a delivery may go unanswered; 0 is no limit"),

  maxAckTimeoutSeconds: setting("STOMPGATE_MAX_ACK_TIMEOUT_SECONDS", wholeNumber(1, 604_800), 43_200, "The longest ack-timeout that a SUBSCRIBE may ask for"),
  rpcTimeoutSeconds: setting("CONNECTORS_STOMP_RPC_TIMEOUT_SECONDS", wholeNumber(1, 86_400), 30, "The default and longest timeout of a command or query"),
  unusedSubscriptionSeconds: setting("STOMPGATE_UNUSED_SUBSCRIPTION_SECONDS", wholeNumber(1, 315_360_000), 86_400, "How long a durable subscription may grow with no consumer before it raises a warning"),

  maxConnections: setting("CONNECTORS_STOMP_MAX_CONNECTIONS", wholeNumber(0, 10_000_000), 1000, "STOMP connections; 0 is no limit"),
  maxConnectionsPerAddress: setting("STOMPGATE_MAX_CONNECTIONS_PER_ADDRESS", wholeNumber(0, 10_000_000), 0, "Connections from one IP address; 0 is no limit"),
  maxConnectionsPerIdentity: setting("STOMPGATE_MAX_CONNECTIONS_PER_IDENTITY", wholeNumber(0, 10_000_000), 0, "Connections logged in as one identity; 0 is no limit"),
  maxConnectBytes: setting("STOMPGATE_MAX_CONNECT_BYTES", wholeNumber(8192, MIB), 8192, "Bytes in a CONNECT frame, which a large token can need more of"),
  maxBodySize: setting("CONNECTORS_STOMP_MAX_BODY_SIZE", wholeNumber(1, 900 * MIB), 100 * MIB, "Bytes in one body"),
  subBuffSize: setting("CONNECTORS_STOMP_SUB_BUFF_SIZE", wholeNumber(1, 10_000), 100, "Events that may wait for one slow subscription"),
  rpcMaxPending: setting("CONNECTORS_STOMP_RPC_MAX_PENDING", wholeNumber(1, 1_000_000), 1024, "Requests in flight on one connection"),
  maxSubscriptions: setting("STOMPGATE_MAX_SUBSCRIPTIONS", wholeNumber(1, 10_000_000), 10_000, "Subscriptions on one connection"),
  maxTransactionFrames: setting("STOMPGATE_MAX_TRANSACTION_FRAMES", wholeNumber(1, 1_000_000), 10_000, "SENDs, ACKs and NACKs in one transaction"),
  maxTransactionBytes: setting("STOMPGATE_MAX_TRANSACTION_BYTES", wholeNumber(1, 1024 * MIB), 64 * MIB, "Bytes in one transaction; one larger message may be alone in it"),
  maxBufferedBytes: setting("STOMPGATE_MAX_BUFFERED_BYTES", wholeNumber(65_536, 2 ** 40), 1024 * MIB, "What the server may hold in memory for all clients together; by default no more than a quarter of the container's or the machine's memory"),

  tlsCertFile: optional("STOMPGATE_TLS_CERT_FILE", path, "The certificate chain, in PEM, for STOMP, WebSocket, gRPC and the dashboard"),
  tlsKeyFile: optional("STOMPGATE_TLS_KEY_FILE", path, "Its private key, in PEM"),
  tlsClientCaFile: optional("STOMPGATE_TLS_CLIENT_CA_FILE", path, "The CA whose client certificates log in"),
  usersFile: optional("STOMPGATE_USERS_FILE", path, "Logins and password hashes, kept with stompgate add-user"),
  jwtKeyFile: optional("STOMPGATE_JWT_KEY_FILE", path, "The secret, or the PEM public keys, that check tokens"),
  jwksUrl: optional("STOMPGATE_JWKS_URL", keySetUrl, "An identity provider's key set, which checks tokens; it needs an audience and an issuer"),
  jwtAlgorithm: optional("STOMPGATE_JWT_ALGORITHM", jwtAlgorithm, "The one algorithm that tokens may use"),
  jwtAudience: optional("STOMPGATE_JWT_AUDIENCE", names, "What a token's aud must hold, or its client_id if it has no aud"),
  jwtIssuer: optional("STOMPGATE_JWT_ISSUER", names, "What a token's iss must be"),
  jwtIdentityClaim: optional("STOMPGATE_JWT_IDENTITY_CLAIM", text, "The claim that is the identity, in place of ClientID or sub"),
  jwtClockSkewSeconds: setting("STOMPGATE_JWT_CLOCK_SKEW_SECONDS", wholeNumber(0, 600), 5, "How far the issuer's clock may be from ours"),
  jwtEndAtExpiry: optional("STOMPGATE_JWT_END_AT_EXPIRY", onOff, "End a connection when its token expires; unset, only a key set's tokens do"),
  policyFile: optional("STOMPGATE_POLICY_FILE", path, "Who may read and write which channels, and who may manage the server"),
  stampUser: setting("STOMPGATE_STAMP_USER", onOff, false, "Give every message its sender's identity, as stompgate-user"),
  trustedProxies: setting("STOMPGATE_TRUSTED_PROXIES", ipRanges, [], "Proxies whose X-Forwarded-For or PROXY protocol header is believed"),
  allowAnonymous: setting("STOMPGATE_ALLOW_ANONYMOUS", onOff, false, "Listen beyond loopback although no login is set up"),
  wsOrigins: setting("STOMPGATE_WS_ORIGINS", origins, [], "Web pages, besides those on loopback, that may open a WebSocket"),
  adminToken: optional("STOMPGATE_ADMIN_TOKEN", text, "A bearer token that gives full control of the management app; without it or roles, the app stays on loopback", true),

  logLevel: setting("STOMPGATE_LOG_LEVEL", oneOf(...LOG_LEVELS), "info", "The least that is logged"),
  logFormat: setting("STOMPGATE_LOG_FORMAT", oneOf("auto", "text", "json"), "auto", "auto is text at a terminal and JSON elsewhere"),
});

export type ParsedSettings = z.output<typeof schema>;
/** The files in whose place an application can give an object. */
type FileSources = Partial<Record<"policyFile" | "queuesFile" | "definitionsFile", FileSource>>;
export type Settings = Omit<ParsedSettings, keyof ProfileSettings | keyof FileSources> &
  ProfileSettings &
  FileSources & { readonly countsWaitingEvents: boolean };
export type SettingsInput = z.input<typeof schema>;

export interface Setting extends SettingInfo {
  readonly key: keyof ParsedSettings;
  /** The flag's name, without the two dashes. */
  readonly flag: string;
  readonly fallback: ParsedSettings[keyof ParsedSettings];
}

export const SETTINGS: readonly Setting[] = Object.entries(schema.shape).map(([key, field]) => ({
  ...(registry.get(field) as SettingInfo),
  key: key as keyof ParsedSettings,
  flag: key.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`),
  fallback: field.parse(undefined),
}));

/** Checks settings given by key and fills in the defaults. The error names the setting and what it accepts. */
export function parseSettings(
  input: Readonly<Record<string, unknown>>,
  memoryLimit = containerMemoryLimit(),
): Settings {
  const result = schema.safeParse(input, { jitless: true });
  if (result.success) return withProfile(result.data, input, memoryLimit);
  const issue = result.error.issues[0];
  const bad = SETTINGS.find(({ key }) => key === issue?.path[0]);
  if (!bad) throw new Error(`unknown setting: ${issue?.code === "unrecognized_keys" ? issue.keys.join(", ") : ""}`);
  // A URL with an @ may hold a password, so such a value is kept out of the message, as a secret is.
  const shown = bad.secret || String(input[bad.key]).includes("@") ? "" : `, not ${JSON.stringify(input[bad.key])}`;
  throw new Error(`${bad.variable} (--${bad.flag}) must be ${bad.accepts}${shown}`);
}

/** A setting that was given wins over the profile. */
function withProfile(chosen: ParsedSettings, input: Readonly<Record<string, unknown>>, memoryLimit: number): Settings {
  if (chosen.kubemqAddress && chosen.durableSubscriptions && input.durableSubscriptions !== undefined)
    throw new Error(
      `${SWITCHES.durableSubscriptions} needs the embedded broker: a gateway keeps no state. Use /topic-store/ with a group header`,
    );
  if (chosen.postgresUrl && (chosen.kubemqAddress || chosen.dataDir === ":memory:"))
    throw new Error(
      "STOMPGATE_POSTGRES_URL needs the embedded broker and a data folder, so it cannot go with KUBEMQ_ADDRESS or :memory:",
    );
  const given = Object.fromEntries(Object.entries(chosen).filter(([key]) => input[key] !== undefined));
  const { defaults, limits } = DEFINITIONS[chosen.profile];
  return {
    ...chosen,
    ...defaults,
    maxBufferedBytes: budgetWithin(memoryLimit, chosen.maxBufferedBytes),
    ...given,
    countsWaitingEvents: limits.countsWaitingEvents || "subBuffSize" in given,
  };
}

type Variables = Readonly<Record<string, string | undefined>>;
/** What the command line gave, by each setting's key. */
export type SettingFlags = Readonly<Record<string, unknown>>;

/** A flag wins over its variable, and an empty variable counts as unset. */
export function givenFor({ key, variable }: Setting, environment: Variables, flags: SettingFlags): unknown {
  return flags[key] ?? (environment[variable] || undefined);
}

export function readSettings(environment: Variables, flags: SettingFlags): Settings {
  return parseSettings(Object.fromEntries(SETTINGS.map((each) => [each.key, givenFor(each, environment, flags)])));
}
