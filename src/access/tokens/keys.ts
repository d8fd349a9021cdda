// The keys in STOMPGATE_JWT_KEY_FILE.
import { createPublicKey, X509Certificate } from "node:crypto";
import { type CryptoKey, importSPKI } from "jose";
import { orExplain, pemBlocks } from "../pem.ts";

export type TokenKey = CryptoKey | Uint8Array;

const RSA = "an RSA key of 2048 bits or more";

/** By algorithm. Every other one uses a shared secret. */
export const PUBLIC_KEY_KINDS: ReadonlyMap<string, string> = new Map([
  ...["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"].map((name) => [name, RSA] as const),
  ["ES256", "an EC key on the curve P-256"],
  ["ES384", "an EC key on the curve P-384"],
  ["ES512", "an EC key on the curve P-521"],
  ["EdDSA", "an Ed25519 key"],
  ["Ed25519", "an Ed25519 key"],
]);

/** RFC 9864 renamed EdDSA, so a key set, a token and our setting may each have either name. */
export function namesOf(algorithm: string): string[] {
  return algorithm.startsWith("Ed") ? ["EdDSA", "Ed25519"] : [algorithm];
}

export async function parseTokenKeys(text: string, algorithm: string): Promise<TokenKey[]> {
  if (!PUBLIC_KEY_KINDS.has(algorithm)) return [secretIn(text, algorithm)];
  const pems = publicKeysIn(text, algorithm);
  const keys: TokenKey[] = [];
  for (const pem of pems) {
    const key = await importSPKI(pem, algorithm).catch(() => undefined);
    const bits = (key?.algorithm as { modulusLength?: number } | undefined)?.modulusLength ?? Infinity;
    const which = pems.length > 1 ? `key ${keys.length + 1}` : "this";
    if (!key || bits < 2048)
      throw new Error(`${algorithm} needs ${PUBLIC_KEY_KINDS.get(algorithm)}, and ${which} is not`);
    keys.push(key);
  }
  return keys;
}

function secretIn(text: string, algorithm: string): Uint8Array {
  // Anyone who knew a public key could sign with it as a secret.
  if (text.includes("-----BEGIN "))
    throw new Error(`${algorithm} needs a shared secret, but this is a PEM key; check STOMPGATE_JWT_ALGORITHM`);
  const secret = text.trim();
  if (secret === "") throw new Error("it is empty");
  return new TextEncoder().encode(secret.replaceAll("\r\n", "\n"));
}

function publicKeysIn(text: string, algorithm: string): string[] {
  const blocks = pemBlocks(text).filter(({ label }) => label.endsWith(" KEY") || label === "CERTIFICATE");
  if (blocks.length === 0)
    throw new Error(`${algorithm} needs a PEM public key (-----BEGIN PUBLIC KEY-----), and it holds none`);
  const parsed = blocks.map(({ label, pem }, index) =>
    orExplain(`${blocks.length > 1 ? `key ${index + 1}` : "the key"} is damaged, or protected by a passphrase`, () => {
      const certificate = label === "CERTIFICATE" ? new X509Certificate(pem) : undefined;
      return { certificate, key: certificate?.publicKey ?? createPublicKey(pem) };
    }),
  );
  // The CAs in a certificate's chain sign certificates, not tokens.
  const isIssuer = ({ certificate, key }: (typeof parsed)[number]): boolean =>
    parsed.some(({ certificate: other }) => certificate && other && !other.publicKey.equals(key) && other.verify(key));
  return parsed
    .filter((each) => !isIssuer(each))
    .map(({ key }) => key.export({ type: "spki", format: "pem" }).toString());
}
