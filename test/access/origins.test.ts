import assert from "node:assert/strict";
import { test } from "node:test";
import { isLoopback, originChecker } from "../../src/access/network/origins.ts";

test("loopback is recognised in every spelling, and look-alikes are not", () => {
  const loopback = ["localhost", "LOCALHOST", "127.0.0.1", "127.8.9.1", "::1", "[::1]", "0:0::1", "::ffff:127.0.0.1"];
  const others = ["0.0.0.0", "::", "192.0.2.1", "127.0.0.1.example.com", "localhost.example.com", "::1:1", "fe80::1%a"];
  assert.deepEqual([...loopback, ...others].filter(isLoopback), loopback);
});

test("an origin passes if it is absent, on loopback or listed", () => {
  const allows = originChecker(["https://App.example.com:443/", "capacitor://app"]);
  const passing = [
    undefined,
    "http://localhost:3000",
    "http://shop.localhost",
    "http://[::1]:8080",
    "https://app.example.com",
    "capacitor://app",
  ];
  const refused = [
    "",
    "null",
    "file://",
    "http://app.example.com",
    "https://app.example.com:8443",
    "https://app.example.com.example.org",
    "http://localhost.example.org",
    "capacitor://other",
  ];
  assert.deepEqual(
    [...passing, ...refused].filter((origin) => allows(origin, "broker.example.com:15674")),
    passing,
  );
  assert.equal(originChecker(["*"])("null"), true);
});

test("the server's own address passes as an origin, unless DNS rebinding could explain it", () => {
  const allows = originChecker([]);
  assert.equal(allows("http://192.0.2.1:15674", "192.0.2.1:15674"), true);
  assert.equal(allows("https://broker.example.com", "broker.example.com:443"), true);
  assert.equal(allows("http://broker.example.com:15674", "broker.example.com:15674"), false);
  assert.equal(allows("http://192.0.2.1:8080", "192.0.2.1:15674"), false);
});
