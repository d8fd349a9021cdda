/** A set that mostly has one member, and then takes a tenth of the memory of a `Set`. */
export class SmallSet<T> implements Iterable<T> {
  #only: T | undefined;
  #several: Set<T> | undefined;

  get size(): number {
    return this.#several?.size ?? Number(this.#only !== undefined);
  }

  get first(): T | undefined {
    return this.#only ?? this.#several?.values().next().value;
  }

  add(member: T): this {
    if (this.#several) this.#several.add(member);
    else if (this.#only === undefined) this.#only = member;
    else [this.#several, this.#only] = [new Set([this.#only, member]), undefined];
    return this;
  }

  delete(member: T): boolean {
    if (member !== this.#only) return this.#several?.delete(member) ?? false;
    this.#only = undefined;
    return true;
  }

  [Symbol.iterator](): Iterator<T> {
    return (this.#several ?? (this.#only === undefined ? [] : [this.#only])).values();
  }
}
