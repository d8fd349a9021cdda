// Builds `Definitions` from an export. There is a method for each of the export's parts, which takes one entry of it.

import { isDeepStrictEqual } from "node:util";
import { digestOf, parseExportedHash } from "../../access/passwords/hash.ts";
import { Permissions } from "../../access/policy/permissions.ts";
import { regExpOf } from "../../access/policy/policy-file.ts";
import type { RoleGrant } from "../../access/policy/roles.ts";
import { type Capabilities, offers, requireFeature } from "../../broker/capabilities.ts";
import { ANY_SEGMENTS, DEFAULT_HOST, hostCalled, OWN_PREFIX, prefixOfHost } from "../../broker/channel.ts";
import type { DefinedPolicy, HostRules } from "../../broker/queues/policies.ts";
import { EXCHANGE_TYPES, type Exchange, ignoresKeys, spaceOfExchange } from "../../broker/router.ts";
import { BUILT_IN, type ExchangeBinding, Exchanges } from "../../routing/exchanges.ts";
import type { Settings } from "../settings.ts";
import { channelFor, eachOf, type Note, settingsIn, textOf, typesUnder, wholeNumber } from "./queue-settings.ts";
import type { DefinedUser, Definitions } from "./read.ts";
import {
  type AmqpTable,
  checked,
  type ExportEntry,
  isOfConnectedClient,
  POLICY,
  SERVER_NAMED,
  tableOf,
} from "./shapes.ts";

const LIMITS = { "max-connections": "maxConnections", "max-queues": "maxQueues", "max-bytes": "maxBytes" } as const;
/** RabbitMQ turns these headers of a SEND into the message's properties, which a headers exchange does not see. */
const PROPERTIES =
  /^(content-(type|encoding)|persistent|priority|correlation-id|reply-to|expiration|amqp-message-id|timestamp|type|user-id|app-id)$/;

type DefinedLimits = Partial<Record<(typeof LIMITS)[keyof typeof LIMITS], number | undefined>>;
type RankedPolicy = DefinedPolicy & {
  readonly priority: number;
  readonly isForExchanges: boolean;
  readonly alternate?: string;
};

interface Host extends HostRules, DefinedLimits {
  readonly name: string;
  readonly prefix: string;
  readonly policies: RankedPolicy[];
  readonly operatorPolicies: RankedPolicy[];
  /** By name. `alternate` is a name too, until `finish`. */
  readonly exchanges: Map<string, Exchange>;
}

/** Adds an entry, which the file may repeat but not contradict. */
function addOnce<T>(map: Map<string, T>, key: string, value: T): void {
  if (map.has(key) && !isDeepStrictEqual(map.get(key), value)) throw new Error("it is given twice, and differently");
  map.set(key, value);
}

/** In a permission, the empty pattern matches no name. */
function permitting(field: string, written: string): RegExp {
  return regExpOf(field, written || "^$");
}

export class Installation {
  readonly #settings: Settings;
  readonly #capabilities: Capabilities;
  /** True if RabbitMQ wrote the file, and not a person. */
  readonly #isExport: boolean;
  readonly #note: Note;
  readonly #hosts = new Map<string, Host>();
  readonly #users = new Map<string, DefinedUser>();
  readonly #permissions = new Map<string, Map<string, Permissions>>();
  readonly #written = new Map<string, unknown>();
  readonly #bindings: ExchangeBinding[] = [];
  /** The exchanges and queues that the file has, whether or not they could be read. */
  readonly #met = new Set<string>();
  #declaresHosts = false;

  constructor(settings: Settings, capabilities: Capabilities, isExport: boolean, note: Note) {
    this.#settings = settings;
    this.#capabilities = capabilities;
    this.#isExport = isExport;
    this.#note = note;
    this.#addHost(DEFAULT_HOST);
  }

  vhosts({ name, limits, metadata, default_queue_type: type }: ExportEntry<"vhosts">): void {
    const host = this.#hosts.get(hostCalled(name, this.#settings.defaultVhost)) ?? this.#addHost(name);
    const defaultType = type ?? metadata.default_queue_type;
    this.#declaresHosts = true;
    if (defaultType === "stream") throw new Error("its default queue type is stream, and there are no streams here");
    if (defaultType === "quorum") host.defaultType = defaultType;
    Object.assign(host, this.#limitsIn(limits));
  }

  users({
    name,
    password,
    password_hash: exported,
    hashing_algorithm: algorithm,
    tags,
    limits,
  }: ExportEntry<"users">): void {
    const digest = /^rabbit_password_hashing_(sha256|sha512|md5)$/.exec(
      algorithm ?? "rabbit_password_hashing_sha256",
    )?.[1];
    if (exported && !digest) throw new Error(`this server cannot check hashes made by ${JSON.stringify(algorithm)}`);
    const hash = exported ? parseExportedHash(exported, digest as string) : password ? digestOf(password) : undefined;
    if (exported && !hash) throw new Error(`password_hash is not a salted ${digest} hash in base64`);
    const allTags = String(tags).split(/[\s,]+/);
    addOnce(this.#users, name.normalize(), {
      hash,
      maxConnections: this.#limitsIn(limits).maxConnections,
      mayImpersonate: allTags.includes("impersonator"),
      roles: allTags.flatMap((tag) => this.#rolesFor(tag, name.normalize())),
    });
  }

  /** RabbitMQ lets `management` do in its pages only what the user's permissions allow a client. */
  #rolesFor(tag: string, login: string): RoleGrant[] {
    if (tag === "administrator") return [{ role: "operate" }];
    if (tag === "monitoring") return [{ role: "monitor" }];
    if (tag !== "management" && tag !== "policymaker") return [];
    const permissionsIn = (host: string): Permissions | undefined => this.#permissions.get(login)?.get(host);
    return [
      { role: "monitor", hosts: { test: (host) => permissionsIn(host) !== undefined } },
      { role: "operate", hosts: { test: (host) => permissionsIn(host)?.isUnlimited === true } },
    ];
  }

  permissions({ user, vhost, ...written }: ExportEntry<"permissions">): void {
    const { name } = this.#host(vhost);
    const [configure, write, read] = (["configure", "write", "read"] as const).map((right) =>
      permitting(right, written[right]),
    ) as [RegExp, RegExp, RegExp];
    addOnce(this.#written, JSON.stringify([user, name]), written);
    const own = this.#permissions.get(user.normalize()) ?? new Map<string, Permissions>();
    this.#permissions.set(user.normalize(), own.set(name, new Permissions({ configure, write, read })));
  }

  topic_permissions({ user, vhost, exchange, ...written }: ExportEntry<"topic_permissions">): void {
    const { name, exchanges } = this.#host(vhost);
    const values: Record<string, string> = { username: user, vhost };
    const [write, read] = (["write", "read"] as const).map((right) =>
      permitting(
        right,
        written[right].replace(
          /\{(username|vhost)\}/g,
          (_, key) => `(?:${values[key]?.replace(/[ -/:-@[-`{-~]/g, "\\$&")})`,
        ),
      ),
    ) as [RegExp, RegExp];
    addOnce(this.#written, JSON.stringify([user, name, exchange]), written);
    const permissions = this.#permissions.get(user.normalize())?.get(name);
    // The default host lets in a login that has no entry, and would then allow it every key.
    if (!permissions && name === DEFAULT_HOST && !this.#users.has(user.normalize()))
      throw new Error("this login needs an entry in permissions too");
    if (((exchanges.get(exchange) ?? BUILT_IN.get(exchange))?.type ?? "topic") === "topic")
      permissions?.topics.set(exchange, { write, read });
  }

  parameters({ component, vhost, value }: ExportEntry<"parameters">): void {
    const host = this.#host(vhost);
    if (component === "vhost-limits") Object.assign(host, this.#limitsIn(tableOf(value)));
    else if (component === "operator_policy") host.operatorPolicies.push(this.#policyOf(checked(POLICY, value)));
    else if (component === "shovel")
      throw new Error("it is a shovel, which this server does not run; stompgate shovel --follow can take its place");
    else
      throw new Error(
        component.startsWith("federation")
          ? "it is for federation, which this server does not have"
          : `this server has no ${JSON.stringify(component)}`,
      );
  }

  global_parameters({ name }: ExportEntry<"global_parameters">): void {
    // RabbitMQ writes these by itself.
    if (!/^(cluster_name|cluster_tags|internal_cluster_id)$/.test(name)) this.#note("a global parameter");
  }

  policies(policy: ExportEntry<"policies">): void {
    this.#host(policy.vhost).policies.push(this.#policyOf(policy));
  }

  exchanges({ name, vhost, type: written, internal, auto_delete, arguments: given }: ExportEntry<"exchanges">): void {
    const { prefix, exchanges } = this.#host(vhost);
    if (name === "" || BUILT_IN.has(name) || name.startsWith("amq.rabbitmq.")) return;
    this.#met.add(prefix + spaceOfExchange(name));
    const isDelayed = written === "x-delayed-message";
    if (isDelayed) requireFeature(this.#capabilities, "delays on topics");
    const asked = isDelayed ? given["x-delayed-type"] : written;
    const type = EXCHANGE_TYPES.find((each) => each === asked);
    if (!type)
      throw new Error(
        `its ${isDelayed ? "x-delayed-type" : "type"} is ${JSON.stringify(asked)}, and this server has only ${EXCHANGE_TYPES.join(", ")} and x-delayed-message`,
      );
    let alternate: string | undefined;
    eachOf(given, (key, value) => {
      if (key === "alternate-exchange") alternate = textOf(value);
      else if (key !== "x-delayed-type") this.#note(key);
    });
    if (auto_delete) this.#note("auto_delete of an exchange");
    addOnce(exchanges, name, { type, isInternal: internal === true, alternate });
  }

  queues(entry: ExportEntry<"queues">): void {
    const { name, vhost, type: listed, auto_delete: isAutoDelete = false, arguments: given } = entry;
    const { prefix, queues, defaultType } = this.#host(vhost);
    if (isOfConnectedClient(entry)) {
      this.#note("a queue that ends with a connected client");
      return;
    }
    const queue = channelFor(name);
    this.#met.add(prefix + queue);
    if (queue.startsWith(OWN_PREFIX)) throw new Error(`names that begin with ${OWN_PREFIX} are the server's own`);
    const type = given["x-queue-type"] ?? listed ?? defaultType;
    if (type === "stream")
      throw new Error("it is a stream, which this server does not have; /topic-store/ can take its place");
    if (type !== "classic" && type !== "quorum")
      throw new Error(`its type is ${JSON.stringify(type)}, and this server has only classic and quorum`);
    if (isAutoDelete) this.#note("auto_delete of a queue (it stays bound, and only its consumers can ask to empty it)");
    const settings = settingsIn(given, "arguments", this.#capabilities, this.#note);
    const { deadLetterExchange: exchange } = settings;
    if (exchange && !this.#hasExchange(prefix, exchange))
      this.#note("a dead-letter exchange that is not declared (dead letters wait in dlq.<queue>)");
    addOnce(queues, queue, { type, isAutoDelete, settings });
  }

  bindings({
    source,
    vhost,
    destination,
    destination_type,
    routing_key: key,
    arguments: given,
  }: ExportEntry<"bindings">): void {
    const { prefix, exchanges } = this.#host(vhost);
    // Every queue is bound to the default exchange by its own name.
    if (source === "") return;
    if (source.startsWith("amq.rabbitmq."))
      throw new Error("this server publishes no logs, traces or events of its own");
    const isToExchange = destination_type === "exchange";
    for (const name of isToExchange ? [source, destination] : [source])
      if (!this.#hasExchange(prefix, name)) throw new Error(`the exchange ${JSON.stringify(name)} is not declared`);
    const to = prefix + (isToExchange ? spaceOfExchange(destination) : channelFor(destination));
    if (!isToExchange && !this.#met.has(to)) {
      // An export leaves out the exclusive queues, but some releases keep their bindings.
      if (!this.#isExport && !SERVER_NAMED.test(destination))
        throw new Error(`the queue ${JSON.stringify(destination)} is not declared`);
      this.#note("a binding to a queue that ends with a connected client");
      return;
    }
    const exchange = exchanges.get(source) ?? BUILT_IN.get(source);
    const headers = exchange?.type === "headers" ? headersIn(given) : undefined;
    this.#bindings.push({
      source: prefix + spaceOfExchange(source),
      filter: ignoresKeys(exchange) ? ANY_SEGMENTS : channelFor(key, exchange?.type === "topic" ? "filter" : "literal"),
      destination: to,
      isToExchange,
      headers,
      label: headers ? JSON.stringify(given) : ignoresKeys(exchange) ? "" : key,
    });
  }

  finish(): Definitions {
    const declared = new Map<string, Exchange>();
    for (const { prefix, exchanges, policies, operatorPolicies } of this.#hosts.values()) {
      for (const list of [policies, operatorPolicies]) list.sort((a, b) => b.priority - a.priority);
      for (const [name, exchange] of [...BUILT_IN, ...exchanges]) {
        const named =
          exchange.alternate ?? policies.find((each) => each.isForExchanges && each.pattern.test(name))?.alternate;
        const alternate = named ? prefix + spaceOfExchange(named) : undefined;
        if (alternate !== undefined || !BUILT_IN.has(name))
          declared.set(prefix + spaceOfExchange(name), { ...exchange, alternate });
      }
    }
    const byPrefix = new Map([...this.#hosts.values()].map((host) => [host.prefix, host]));
    const router = new Exchanges(byPrefix, declared, this.#bindings);
    return {
      hosts: this.#hosts,
      declaresHosts: this.#declaresHosts,
      users: this.#users,
      permissions: this.#permissions,
      router,
    };
  }

  #hasExchange(prefix: string, name: string): boolean {
    return BUILT_IN.has(name) || this.#met.has(prefix + spaceOfExchange(name));
  }

  #host(written: string): Host {
    const host = this.#hosts.get(hostCalled(written, this.#settings.defaultVhost));
    if (host) return host;
    throw new Error("that virtual host is not in vhosts");
  }

  #addHost(name: string): Host {
    const maxBytes = (name !== DEFAULT_HOST && this.#settings.vhostMaxBytes) || undefined;
    const parts = { queues: new Map(), exchanges: new Map(), policies: [], operatorPolicies: [] };
    const host: Host = { ...parts, name, prefix: prefixOfHost(name), defaultType: "classic", maxBytes };
    if (maxBytes && !offers(this.#capabilities, "local storage")) this.#note("STOMPGATE_VHOST_MAX_BYTES on a gateway");
    this.#hosts.set(name, host);
    return host;
  }

  #limitsIn(table: AmqpTable): DefinedLimits {
    const limits: DefinedLimits = {};
    eachOf(table, (key, value) => {
      const field = Object.hasOwn(LIMITS, key) ? LIMITS[key as keyof typeof LIMITS] : undefined;
      // A negative limit is none.
      if (field) limits[field] = wholeNumber(value, Number.MIN_SAFE_INTEGER) < 0 ? undefined : (value as number);
      if (!field) this.#note(key);
      else if (field !== "maxConnections" && !offers(this.#capabilities, "local storage"))
        this.#note(`${key} on a gateway`);
    });
    return limits;
  }

  #policyOf({
    pattern,
    "apply-to": applyTo,
    priority,
    definition,
  }: Omit<ExportEntry<"policies">, "name" | "vhost">): RankedPolicy {
    const { "alternate-exchange": alternate } = definition;
    return {
      pattern: regExpOf("pattern", pattern),
      types: typesUnder(applyTo, definition),
      settings: settingsIn(definition, "policy", this.#capabilities, this.#note),
      priority,
      isForExchanges: applyTo === "all" || applyTo === "exchanges",
      ...(alternate !== undefined && { alternate: textOf(alternate) }),
    };
  }
}

function headersIn({ "x-match": match = "all", ...given }: AmqpTable): ExchangeBinding["headers"] {
  const [, mode, withX] = /^(all|any)(-with-x)?$/.exec(String(match)) ?? [];
  if (!mode) throw new Error("x-match must be all, any, all-with-x or any-with-x");
  const wanted = Object.entries(given)
    .filter(([name]) => withX || !name.startsWith("x-"))
    .map(([name, value]): [string, unknown] => [name, PROPERTIES.test(name) ? false : value]);
  return { match: mode === "all" ? "every" : "some", wanted };
}
