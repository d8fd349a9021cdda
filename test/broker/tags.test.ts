import assert from "node:assert/strict";
import { test } from "node:test";
import { type Tag, Tags, USER_TAG } from "../../src/broker/tags.ts";

const kept = (tags: Tag[]) => [...Tags.of(tags).withoutLookalikes(USER_TAG)];

test("a look-alike is dropped wherever its padding is, whatever the other tags are", () => {
  for (const padding of [" ", "\t", "\n", "\r", "\0", "\x7f", "\x85", "\u00a0", "\u2003", "\ufeff"]) {
    for (let at = 0; at <= USER_TAG.length; at++) {
      const name = USER_TAG.slice(0, at) + padding + USER_TAG.slice(at);
      for (const others of [[], [["resource-url", "1"]]] satisfies Tag[][])
        assert.deepEqual(kept([[name, "root"], ...others]), others, JSON.stringify(name));
    }
  }
});

test("tags that only resemble a look-alike are kept", () => {
  const tags: Tag[] = [
    ["stompgate- users", "a - b"],
    ["note", USER_TAG],
  ];
  assert.deepEqual(kept(tags), tags);
});
