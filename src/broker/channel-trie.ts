import { ANY_SEGMENTS, EMPTY_SEGMENT, hostPrefixOf, isOwn } from "./channel.ts";
import { SmallSet } from "./primitives/small-set.ts";
import { routingKeyOf } from "./router.ts";

/** The size of the match cache, in places. Each matched value takes one place, and each channel several more. */
const CACHE_PLACES = 2 ** 18;
const PLACES_PER_CHANNEL = 16;
/**
 * With more channels than the cache holds, clearing it whenever it fills would leave few hits. So a full cache first
 * turns away this many times its size.
 */
const PATIENCE = 8;

const NODE_BYTES = 400;

/** The most memory that a filter can take in a trie: a node for each of its segments. */
export function trieBytesOf(filter: string): number {
  return NODE_BYTES * filter.split(".").length;
}

interface TrieNode<T> {
  readonly children: Map<string, TrieNode<T>>;
  readonly values: SmallSet<T>;
}

function newNode<T>(): TrieNode<T> {
  return { children: new Map(), values: new SmallSet() };
}

/** Finds the values whose filter matches a channel. In a filter, `*` is one segment and a final `>` is one or more. */
export class ChannelTrie<T> {
  readonly #root = newNode<T>();
  readonly #cache = new Map<string, readonly T[]>();
  #placesAskedFor = 0;
  #hidesOwn = false;

  /** A trie in which no wildcard leads into a virtual host, nor into the server's own channels within a host. */
  static ofSubscriptions<T>(): ChannelTrie<T> {
    const trie = new ChannelTrie<T>();
    trie.#hidesOwn = true;
    return trie;
  }

  add(filter: string, value: T): void {
    let node = this.#root;
    for (const segment of filter.split(".")) {
      const child = node.children.get(segment) ?? newNode<T>();
      node.children.set(segment, child);
      node = child;
    }
    node.values.add(value);
    this.#forgetMatches();
  }

  remove(filter: string, value: T): void {
    prune(this.#root, filter.split("."), 0, value);
    this.#forgetMatches();
  }

  /** The list is a snapshot: later changes to the trie do not touch it. */
  match(channel: string): readonly T[] {
    const cached = this.#cache.get(channel);
    if (cached) return cached;
    const hasEmptyKey = channel.endsWith(`.${EMPTY_SEGMENT}`) && routingKeyOf(channel) === EMPTY_SEGMENT;
    const walk: TrieWalk<T> = { segments: channel.split("."), hasEmptyKey, found: [], entered: undefined };
    const literal = this.#hidesOwn ? hostPrefixOf(channel).split(".").length - 1 + Number(isOwn(channel)) : 0;
    let start: TrieNode<T> | undefined = this.#root;
    for (const segment of walk.segments.slice(0, literal)) start = start?.children.get(segment);
    collect(start, literal, walk);
    const found = walk.entered ? [...new Set(walk.found)] : walk.found;
    if (this.#placesAskedFor > (1 + PATIENCE) * CACHE_PLACES) this.#forgetMatches();
    if (this.#placesAskedFor < CACHE_PLACES) this.#cache.set(channel, found);
    this.#placesAskedFor += PLACES_PER_CHANNEL + found.length;
    return found;
  }

  #forgetMatches(): void {
    this.#cache.clear();
    this.#placesAskedFor = 0;
  }
}

interface TrieWalk<T> {
  readonly segments: readonly string[];
  /** The last segment stands for an empty routing key. That has no words, so `*` does not match it. */
  readonly hasEmptyKey: boolean;
  readonly found: T[];
  /** For each `ANY_SEGMENTS` node, the lowest depth at which it has been tried, so that no depth is tried twice. */
  entered: Map<TrieNode<T>, number> | undefined;
}

function collect<T>(node: TrieNode<T> | undefined, depth: number, walk: TrieWalk<T>): void {
  if (!node) return;
  const { segments, found } = walk;
  const segment = segments[depth];
  const values = segment === undefined ? node.values : node.children.get(">")?.values;
  for (const value of values ?? []) found.push(value);
  const any = node.children.get(ANY_SEGMENTS);
  if (any) {
    walk.entered ??= new Map();
    const end = walk.entered.get(any) ?? segments.length + 1;
    walk.entered.set(any, Math.min(depth, end));
    for (let next = depth; next < end; next++) collect(any, next, walk);
  }
  if (segment === undefined) return;
  collect(node.children.get(segment), depth + 1, walk);
  if (!walk.hasEmptyKey || depth < segments.length - 1) collect(node.children.get("*"), depth + 1, walk);
}

function prune<T>(node: TrieNode<T>, segments: string[], depth: number, value: T): void {
  const segment = segments[depth];
  if (segment === undefined) {
    node.values.delete(value);
    return;
  }
  const child = node.children.get(segment);
  if (!child) return;
  prune(child, segments, depth + 1, value);
  if (child.values.size === 0 && child.children.size === 0) node.children.delete(segment);
}
