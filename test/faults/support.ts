export const KIB = 1024;
export const MIB = 1024 * KIB;

/** FAULT_SEED replays, or varies, every random choice that these tests make. */
export const SEED = Number(process.env.FAULT_SEED ?? 1);

export function randomFrom(seed: number) {
  let state = seed;
  const fraction = () => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32;
  };
  const below = (limit: number) => Math.floor(fraction() * limit);
  return {
    below,
    chance: (probability: number) => fraction() < probability,
    pick: <T>(choices: readonly T[]) => choices[below(choices.length)],
  };
}

export type Random = ReturnType<typeof randomFrom>;

export function range(count: number) {
  return Array.from({ length: count }, (_, index) => index);
}
