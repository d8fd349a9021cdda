import { createHash, randomBytes, scrypt, timingSafeEqual } from "node:crypto";

export interface ScryptCost {
  /** scrypt's N is 2 to this power. */
  readonly ln: number;
  readonly r: number;
  readonly p: number;
}

export interface PasswordHash extends ScryptCost {
  readonly salt: Buffer;
  readonly key: Buffer;
  /** For a user from a definitions file: RabbitMQ's digest of the salt and the password, which `key` then is. */
  readonly digest?: string;
}

/** 32 MiB for each check. */
const DEFAULT_COST: ScryptCost = { ln: 15, r: 8, p: 1 };
const MAX_MEMORY_BYTES = 256 * 1024 * 1024;
const SALT_BYTES = 16;
const KEY_BYTES = 32;
const PHC_STRING = /^\$scrypt\$ln=([1-9]\d?),r=([1-9]\d?),p=([1-9]\d?)\$([A-Za-z\d+/]{11,})\$([A-Za-z\d+/]{43})$/;

/** Makes a PHC string: `$scrypt$ln=15,r=8,p=1$<salt>$<key>`. */
export async function hashPassword(password: string, cost = DEFAULT_COST): Promise<string> {
  const salt = randomBytes(SALT_BYTES);
  const key = await derive(password, salt, cost);
  const encode = (bytes: Buffer): string => bytes.toString("base64").replaceAll("=", "");
  return `$scrypt$ln=${cost.ln},r=${cost.r},p=${cost.p}$${encode(salt)}$${encode(key)}`;
}

/** Gives nothing for other text, or for a cost that scrypt refuses or that would exhaust memory. */
export function parseHash(text: string): PasswordHash | undefined {
  const [, ln, r, p, salt, key] = PHC_STRING.exec(text) ?? [];
  if (salt === undefined || key === undefined) return undefined;
  const cost = { ln: Number(ln), r: Number(r), p: Number(p) };
  if (cost.ln >= 16 * cost.r || 128 * cost.r * 2 ** cost.ln > MAX_MEMORY_BYTES) return undefined;
  return { ...cost, salt: Buffer.from(salt, "base64"), key: Buffer.from(key, "base64") };
}

/** A hash that no password matches, and that takes as long to check as a real one. */
export function decoyHash({ ln, r, p }: ScryptCost = DEFAULT_COST): PasswordHash {
  return { ln, r, p, salt: randomBytes(SALT_BYTES), key: randomBytes(KEY_BYTES) };
}

/** RabbitMQ exports 4 bytes of salt and then the digest, in base64. Gives nothing for any other length. */
export function parseExportedHash(base64: string, digest: string): PasswordHash | undefined {
  const bytes = Buffer.from(base64, "base64");
  const hash = { ...DEFAULT_COST, digest, salt: bytes.subarray(0, 4), key: bytes.subarray(4) };
  return hash.key.length === createHash(digest).digest().length ? hash : undefined;
}

/** For a password that a definitions file has in the clear. It has no salt, so that a reload finds it unchanged. */
export function digestOf(password: string): PasswordHash {
  return { ...DEFAULT_COST, digest: "sha256", salt: Buffer.of(), key: createHash("sha256").update(password).digest() };
}

export async function matchesHash(password: string, hash: PasswordHash): Promise<boolean> {
  const { digest, salt, key } = hash;
  if (digest && timingSafeEqual(createHash(digest).update(salt).update(password).digest(), key)) return true;
  // A digest is quick. So a wrong guess at one costs a scrypt too, or its speed would show that the login exists.
  const derived = await derive(password, salt, hash);
  return !digest && timingSafeEqual(derived, key);
}

function derive(password: string, salt: Buffer, { ln, r, p }: ScryptCost): Promise<Buffer> {
  const options = { N: 2 ** ln, r, p, maxmem: 2 * MAX_MEMORY_BYTES };
  return new Promise((resolve, reject) => {
    // Keyboards differ in how they compose an accented letter.
    scrypt(password.normalize(), salt, KEY_BYTES, options, (error, key) => (error ? reject(error) : resolve(key)));
  });
}
