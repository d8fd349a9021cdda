// Certificates made afresh for each test run, so that no private key is ever committed.
import { generateKeyPairSync, type KeyObject, randomBytes, sign } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

const DAY_MS = 86_400_000;

/** PEM texts, named as node:tls names its options. */
export interface KeyPair {
  cert: string;
  key: string;
}

function der(tag: number, ...parts: Uint8Array[]) {
  const body = Buffer.concat(parts);
  const size = body.length;
  const length = size < 128 ? [size] : size < 256 ? [0x81, size] : [0x82, size >> 8, size & 255];
  return Buffer.concat([Buffer.from([tag, ...length]), body]);
}

const hex = (text: string) => Buffer.from(text, "hex");
const sequence = (...parts: Uint8Array[]) => der(0x30, ...parts);
const oid = (encoded: string) => der(0x06, hex(encoded));
const time = (ms: number) => der(0x17, Buffer.from(`${new Date(ms).toISOString().replace(/\D/g, "").slice(2, 14)}Z`));
const commonName = (name: string) => sequence(der(0x31, sequence(oid("550403"), der(0x0c, Buffer.from(name)))));
const extension = (id: string, value: Uint8Array) => sequence(oid(id), der(0x04, value));

const ECDSA_WITH_SHA256 = sequence(oid("2a8648ce3d040302"));
const IS_AUTHORITY = extension("551d13", sequence(der(0x01, hex("ff"))));
const FOR_SERVERS_AND_CLIENTS = extension("551d25", sequence(oid("2b06010505070301"), oid("2b06010505070302")));
const LOOPBACK_NAMES = extension(
  "551d11",
  sequence(der(0x82, Buffer.from("localhost")), der(0x87, hex("7f000001")), der(0x87, hex("1".padStart(32, "0")))),
);

function certify(name: string, extensions: Uint8Array[], days: number, issuer?: { name: string; key: KeyObject }) {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const signed = sequence(
    der(0xa0, der(0x02, hex("02"))),
    der(0x02, hex("01"), randomBytes(8)),
    ECDSA_WITH_SHA256,
    commonName(issuer?.name ?? name),
    sequence(time(Date.now() - 7 * DAY_MS), time(Date.now() + days * DAY_MS)),
    name ? commonName(name) : sequence(),
    publicKey.export({ type: "spki", format: "der" }),
    der(0xa3, sequence(...extensions)),
  );
  const signature = der(0x03, hex("00"), sign("sha256", signed, issuer?.key ?? privateKey));
  const base64 = sequence(signed, ECDSA_WITH_SHA256, signature).toString("base64");
  return {
    cert: `-----BEGIN CERTIFICATE-----\n${base64.match(/.{1,64}/g)?.join("\n")}\n-----END CERTIFICATE-----\n`,
    key: privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
    privateKey,
  };
}

/** With a `parent`, an intermediate CA. */
export function certificateAuthority(name = "Stompgate test CA", parent?: { name: string; key: KeyObject }) {
  const own = certify(name, [IS_AUTHORITY], 30, parent);
  return {
    name,
    cert: own.cert,
    key: own.privateKey,
    /** Good for a client, and for a server on loopback. A negative `days` makes one that has expired. */
    issue(subject: string, days = 30): KeyPair {
      const { cert, key } = certify(subject, [FOR_SERVERS_AND_CLIENTS, LOOPBACK_NAMES], days, {
        name,
        key: own.privateKey,
      });
      return { cert, key };
    },
    /** With an empty subject. Each alternative name is its ASN.1 tag and its text. */
    issueUnnamed(names: [number, string][]): KeyPair {
      const listed = sequence(...names.map(([tag, text]) => der(tag, Buffer.from(text))));
      const critical = sequence(oid("551d11"), der(0x01, hex("ff")), der(0x04, listed));
      const { cert, key } = certify("", [FOR_SERVERS_AND_CLIENTS, critical], 30, { name, key: own.privateKey });
      return { cert, key };
    },
  };
}

/**
 * A CA with a server and a client (named alice), and a `stranger` of the same name from an unknown CA, also written
 * to `folder`. Spread `settings` into a server's for TLS, and add `tlsClientCaFile: files.ca` for client certificates.
 */
export function writeCertificates(folder: string) {
  const authority = certificateAuthority();
  const unknownAuthority = certificateAuthority("Unknown CA");
  const server = authority.issue("localhost");
  const client = authority.issue("alice");
  const write = (name: string, text: string) => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  const files = {
    ca: write("ca.pem", authority.cert),
    unknownCa: write("unknown-ca.pem", unknownAuthority.cert),
    serverCert: write("server.pem", server.cert),
    serverKey: write("server.key", server.key),
    clientCert: write("client.pem", client.cert),
    clientKey: write("client.key", client.key),
  };
  return {
    authority,
    ca: authority.cert,
    unknownCa: unknownAuthority.cert,
    server,
    client,
    stranger: unknownAuthority.issue("alice"),
    files,
    settings: { tlsCertFile: files.serverCert, tlsKeyFile: files.serverKey },
  };
}
