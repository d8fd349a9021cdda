// Most selectors test one header for equality, as in `desk = 'london'`. Among many of those, the few that a message can
// match are found by the header's value, with no need to try the others.
import type { Tags } from "../tags.ts";
import { fieldsOf, type Selector } from "./selector.ts";
import { type Expression, keyOf, type Value } from "./values.ts";

/** Trying this many selectors is as quick as looking them up. */
const FEW = 4;

interface Index<T> {
  /** The items that no equality rules out. */
  readonly others: T[];
  readonly byName: Map<string, { readonly read: Expression; readonly byKey: Map<Value, T[]> }>;
}

/**
 * Returns a function that gives those of `items` whose selectors may match the tags. The caller still has to try each.
 * A list is indexed once, so it must be replaced and never changed.
 */
export function candidateFinder<T>(
  selectorOf: (item: T) => Selector | undefined,
): (items: readonly T[], tags: Tags) => readonly T[] {
  const indexes = new WeakMap<readonly T[], Index<T>>();
  function indexOf(items: readonly T[]): Index<T> {
    const index: Index<T> = { others: [], byName: new Map() };
    for (const item of items) {
      const equality = selectorOf(item)?.requires;
      if (!equality) {
        index.others.push(item);
        continue;
      }
      const { name, read, key } = equality;
      const header = index.byName.get(name) ?? { read, byKey: new Map<Value, T[]>() };
      index.byName.set(name, header);
      if (!header.byKey.get(key)?.push(item)) header.byKey.set(key, [item]);
    }
    indexes.set(items, index);
    return index;
  }
  return (items, tags) => {
    if (items.length <= FEW) return items;
    const { others, byName } = indexes.get(items) ?? indexOf(items);
    let found = others;
    for (const { read, byKey } of byName.values()) {
      const more = byKey.get(keyOf(read(fieldsOf(tags))));
      if (more) found = found.length === 0 ? more : found.concat(more);
    }
    return found;
  };
}
