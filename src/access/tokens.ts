import { createPublicKey, X509Certificate } from "node:crypto";
import type { JWTPayload } from "jose";
import type { Clock } from "../broker/clock.ts";
import { AuthenticationError } from "./gatekeeper.ts";
import { orExplain, pemBlocks } from "./pem.ts";

/** The issuer's clock may be this far ahead of ours. */
const ISSUE_TIME_SLACK_MS = 60_000;

const PUBLIC_KEY_KINDS = new Map([
  ["RS256", "an RSA key of 2048 bits or more"],
  ["RS384", "an RSA key of 2048 bits or more"],
  ["RS512", "an RSA key of 2048 bits or more"],
  ["ES256", "an EC key on the curve P-256"],
  ["ES384", "an EC key on the curve P-384"],
  ["ES512", "an EC key on the curve P-521"],
  ["EdDSA", "an Ed25519 key"],
]);

export interface Tokens {
  /** Whether `passcode` is a JWT at all, good or bad, rather than a password. */
  isToken(passcode: string): boolean;
  /** Resolves to the identity, or rejects with an `AuthenticationError`. */
  verify(passcode: string): Promise<string>;
}

export async function parseTokenKey(text: string, algorithm: string, clock: Clock): Promise<Tokens> {
  const { decodeProtectedHeader, importSPKI, jwtVerify } = await import("jose");
  const importPublicKey = async (pem: string): Promise<Awaited<ReturnType<typeof importSPKI>>> => {
    const key = await importSPKI(pem, algorithm).catch(() => undefined);
    const bits = (key?.algorithm as { modulusLength?: number } | undefined)?.modulusLength ?? Infinity;
    if (!key || bits < 2048) throw new Error(`${algorithm} needs ${PUBLIC_KEY_KINDS.get(algorithm)}, and this is not`);
    return key;
  };
  const key = PUBLIC_KEY_KINDS.has(algorithm)
    ? await importPublicKey(publicKeyIn(text, algorithm))
    : secretIn(text, algorithm);

  return {
    isToken(passcode) {
      try {
        return decodeProtectedHeader(withoutScheme(passcode)).alg !== undefined;
      } catch {
        return false;
      }
    },
    async verify(passcode) {
      const options = { algorithms: [algorithm], currentDate: new Date(clock.now()) };
      const { payload } = await jwtVerify(withoutScheme(passcode), key, options).catch((error: unknown) => {
        throw refusalFor(error, algorithm);
      });
      if ((payload.iat ?? 0) * 1000 > clock.now() + ISSUE_TIME_SLACK_MS)
        throw new AuthenticationError("the token's iat claim is in the future", "token not yet valid");
      return identityIn(payload);
    },
  };
}

function secretIn(text: string, algorithm: string): Uint8Array {
  // Anyone who knew a public key could sign with it as a secret.
  if (text.includes("-----BEGIN "))
    throw new Error(`${algorithm} needs a shared secret, but this is a PEM key; check STOMPGATE_JWT_ALGORITHM`);
  const secret = text.trim();
  if (secret === "") throw new Error("it is empty");
  return new TextEncoder().encode(secret.replaceAll("\r\n", "\n"));
}

function publicKeyIn(text: string, algorithm: string): string {
  const block = pemBlocks(text).find(({ label }) => label.endsWith(" KEY") || label === "CERTIFICATE");
  if (!block) throw new Error(`${algorithm} needs a PEM public key (-----BEGIN PUBLIC KEY-----), and it holds none`);
  return orExplain("the key is damaged, or protected by a passphrase", () => {
    const key = block.label === "CERTIFICATE" ? new X509Certificate(block.pem).publicKey : createPublicKey(block.pem);
    return key.export({ type: "spki", format: "pem" }).toString();
  });
}

function withoutScheme(passcode: string): string {
  return passcode.trim().replace(/^Bearer +/i, "");
}

function identityIn(payload: JWTPayload): string {
  const identity = payload.ClientID === "" ? payload.sub : (payload.ClientID ?? payload.sub);
  if (typeof identity === "string" && identity !== "") return identity;
  throw new AuthenticationError("the token needs a ClientID or sub claim that is text", "token names nobody");
}

// In our own words, because jose's can quote parts of the token.
function refusalFor(error: unknown, algorithm: string): AuthenticationError {
  const { code, claim, reason } = error as { code?: string; claim?: string; reason?: string };
  if (code === "ERR_JWT_EXPIRED") return new AuthenticationError("the token has expired", "token expired");
  if (code === "ERR_JOSE_ALG_NOT_ALLOWED")
    return new AuthenticationError(`the token must be signed with ${algorithm}`, "wrong token algorithm");
  if (code === "ERR_JWS_SIGNATURE_VERIFICATION_FAILED")
    return new AuthenticationError("the token's signature is wrong", "wrong token signature");
  if (claim === "nbf" && reason === "check_failed")
    return new AuthenticationError("the token is not valid yet", "token not yet valid");
  return new AuthenticationError("the passcode is not a well-formed JWT", "malformed token");
}
