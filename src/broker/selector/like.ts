// LIKE without backtracking (the shift-and algorithm). Bit n of the state is set if the pattern's first n characters,
// not counting `%`, match the text so far. So each character of the text costs one pass over a few 32-bit words.
import { SelectorError } from "./tokens.ts";

const MAX_PATTERN_CHARACTERS = 255;

export function likeMatcher(
  pattern: string,
  escapeCharacter: string | undefined,
  at: number,
): (text: string) => boolean {
  const characters = [...pattern];
  if (characters.length > MAX_PATTERN_CHARACTERS)
    throw new SelectorError(`a pattern has over ${MAX_PATTERN_CHARACTERS} characters`, at);
  const words = (characters.length >> 5) + 1;
  const set = (bits: Int32Array, bit: number): void => {
    bits[bit >> 5] = (bits[bit >> 5] as number) | (1 << bit);
  };
  const [anyOne, anyRun, state] = [new Int32Array(words), new Int32Array(words), new Int32Array(words)];
  const literals = new Map<string, Int32Array>();
  let last = 0;
  for (let index = 0; index < characters.length; index++) {
    // Before any other character, both brokers read the escape character as if it were none.
    const isEscaped =
      characters[index] === escapeCharacter && ["%", "_", escapeCharacter].includes(characters[index + 1] ?? "");
    const character = characters[isEscaped ? ++index : index] as string;
    if (!isEscaped && character === "%") set(anyRun, last);
    else if (!isEscaped && character === "_") set(anyOne, ++last);
    else {
      const bits = literals.get(character) ?? new Int32Array(words);
      literals.set(character, bits);
      set(bits, ++last);
    }
  }

  return (text) => {
    state.fill(0)[0] = 1;
    for (const character of text) {
      const literal = literals.get(character);
      let alive = 0;
      for (let word = 0, carry = 0; word < words; word++) {
        const before = state[word] as number;
        const advanced = ((before << 1) | carry) & ((anyOne[word] as number) | (literal?.[word] ?? 0));
        state[word] = advanced | (before & (anyRun[word] as number));
        alive |= state[word] as number;
        carry = before >>> 31;
      }
      if (alive === 0) return false;
    }
    return ((state[last >> 5] as number) & (1 << last)) !== 0;
  };
}
