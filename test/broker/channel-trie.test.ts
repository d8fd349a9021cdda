import assert from "node:assert/strict";
import { test } from "node:test";
import { ChannelTrie } from "../../src/broker/channel-trie.ts";

test("past the room for remembered matches, answers stay right, a share stays remembered, and new channels get in", () => {
  const trie = new ChannelTrie<number>();
  const everywhere = Array.from({ length: 4000 }, (_, index) => -1 - index);
  for (const value of everywhere) trie.add(">", value);
  for (let index = 0; index < 100; index++) trie.add(`*.${index}`, index);
  const round = (prefix: string, count: number) =>
    Array.from({ length: count }, (_, n) => trie.match(`${prefix}.${n}`));
  /** A remembered match is the very same list. */
  const rememberedOf = (prefix: string, count: number) => {
    const [first, second] = [round(prefix, count), round(prefix, count)];
    for (const [index, found] of second.entries()) assert.deepEqual([found.length, found.at(-1)], [4001, index]);
    return second.filter((found, index) => found === first[index]).length;
  };
  assert.equal(rememberedOf("old", 100), 66);
  const later = Array.from({ length: 8 }, () => rememberedOf("new", 40));
  assert.deepEqual([later[0], later.at(-1)], [0, 40]);
});
