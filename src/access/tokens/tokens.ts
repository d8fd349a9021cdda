import {
  decodeProtectedHeader,
  type JWSHeaderParameters,
  type JWTPayload,
  type JWTVerifyOptions,
  jwtVerify,
} from "jose";
import type { Clock } from "../../broker/clock.ts";
import type { LogWriter } from "../../broker/log.ts";
import type { AccessSettings } from "../access-files.ts";
import { claimIn } from "../claims.ts";
import { AuthenticationError, type Login } from "../gatekeeper.ts";
import { KeySet } from "./key-set.ts";
import { namesOf, PUBLIC_KEY_KINDS, type TokenKey } from "./keys.ts";

/** However small the allowance for the other times, `iat` may be this far ahead. */
const ISSUE_TIME_SLACK_SECONDS = 60;
/** The `typ` of a JWT of no special kind, and of an access token (RFC 9068). */
const LOGIN_TYPES = /^(application\/)?(at\+)?jwt$/i;

interface VerifiedToken {
  readonly header: JWSHeaderParameters;
  readonly claims: JWTPayload;
  /** Its key is the identity provider's, and not the key file's. */
  readonly isFromProvider: boolean;
}

/** Checks JWTs against the key file and the identity provider's key set. */
export class Tokens {
  readonly #settings: AccessSettings;
  readonly #clock: Clock;
  readonly #log: Pick<LogWriter, "info" | "warn">;
  readonly #algorithms: string[];
  readonly #keySet: KeySet | undefined;
  #fileKeys: readonly TokenKey[] = [];

  constructor(settings: AccessSettings, clock: Clock, log: Pick<LogWriter, "info" | "warn">) {
    const { jwtAlgorithm, jwksUrl } = settings;
    if (jwksUrl && jwtAlgorithm && !PUBLIC_KEY_KINDS.has(jwtAlgorithm))
      throw new Error(
        `STOMPGATE_JWKS_URL gives public keys, which ${jwtAlgorithm} cannot use; check STOMPGATE_JWT_ALGORITHM`,
      );
    this.#settings = settings;
    this.#clock = clock;
    this.#log = log;
    this.#algorithms = jwtAlgorithm ? namesOf(jwtAlgorithm) : [...PUBLIC_KEY_KINDS.keys()];
    this.#keySet = jwksUrl ? new KeySet(jwksUrl, clock, log) : undefined;
  }

  /** At the start and on each reload. The provider is not waited for, so that its outage stops neither. */
  use(fileKeys: readonly TokenKey[]): void {
    this.#fileKeys = fileKeys;
    void this.#keySet?.refresh();
    const [secret] = fileKeys;
    const neededBytes = Number(this.#algorithms[0]?.slice(2)) / 8;
    if (!(secret instanceof Uint8Array) || secret.length >= neededBytes) return;
    this.#log.warn(
      "The secret in STOMPGATE_JWT_KEY_FILE is shorter than its hash, so it may be guessed from one token",
      {
        advice: `Make one with: openssl rand -hex ${neededBytes}`,
      },
    );
  }

  /** Whether `passcode` is a JWT at all, good or bad, rather than a password. */
  isToken(passcode: string): boolean {
    return headerOf(withoutScheme(passcode))?.alg !== undefined;
  }

  /** Rejects with an `AuthenticationError`. */
  async verify(passcode: string): Promise<Login> {
    const { jwtAudience, jwtClockSkewSeconds = 0, jwtEndAtExpiry, jwtIdentityClaim } = this.#settings;
    const { header, claims, isFromProvider } = await this.#verified(withoutScheme(passcode));
    // Cognito's access tokens have no `aud`, and name the application in `client_id`.
    const audiences = [claims.aud ?? claims.client_id].flat();
    if (jwtAudience?.some((each) => audiences.includes(each)) === false)
      throw new AuthenticationError("the token's audience (aud) is not this server's", "wrong token audience");
    if (isFromProvider) requireLoginToken(header, claims);
    const now = this.#clock.now();
    if ((claims.iat ?? 0) > now / 1000 + Math.max(jwtClockSkewSeconds, ISSUE_TIME_SLACK_SECONDS))
      throw new AuthenticationError("the token's iat claim is in the future", "token not yet valid");
    const endsAt = (jwtEndAtExpiry ?? isFromProvider) && claims.exp !== undefined ? claims.exp * 1000 : undefined;
    if (endsAt !== undefined && endsAt <= now) throw expired();
    return { identity: identityIn(claims, jwtIdentityClaim), claims, endsAt };
  }

  close(): void {
    this.#keySet?.close();
  }

  async #verified(token: string): Promise<VerifiedToken> {
    const header = headerOf(token);
    const keySet = this.#keySet;
    if (header?.alg === undefined) throw malformed();
    if (!this.#algorithms.includes(header.alg)) {
      const allowed = this.#settings.jwtAlgorithm ?? "one of the identity provider's public keys";
      throw new AuthenticationError(`the token must be signed with ${allowed}`, "wrong token algorithm");
    }
    let keys = [...((await keySet?.keysFor(header)) ?? []), ...this.#fileKeys];
    let verified = await this.#signedByOneOf(keys, token);
    const fetching = verified ? undefined : keySet?.lookAgain();
    if (keySet && fetching) {
      await fetching;
      keys = await keySet.keysFor(header);
      verified = await this.#signedByOneOf(keys, token);
    }
    if (verified) return verified;
    if (keys.length > 0) throw new AuthenticationError("the token's signature is wrong", "wrong token signature");
    throw keySet?.failure
      ? new AuthenticationError(
          "the token's key is not known, and the identity provider cannot be reached",
          "key set unavailable",
        )
      : new AuthenticationError("the identity provider has no key for this token's kid and alg", "unknown token key");
  }

  async #signedByOneOf(keys: readonly TokenKey[], token: string): Promise<VerifiedToken | undefined> {
    const { jwtIssuer, jwtClockSkewSeconds } = this.#settings;
    const options: JWTVerifyOptions = {
      algorithms: this.#algorithms,
      issuer: jwtIssuer,
      clockTolerance: jwtClockSkewSeconds,
      currentDate: new Date(this.#clock.now()),
    };
    const fileKeys = this.#fileKeys;
    for (const key of keys) {
      try {
        const { protectedHeader: header, payload: claims } = await jwtVerify(token, key, options);
        return { header, claims, isFromProvider: !fileKeys.includes(key) };
      } catch (error) {
        // The second is a key that jose will not use, such as a short one from the provider.
        if (codeOf(error) !== "ERR_JWS_SIGNATURE_VERIFICATION_FAILED" && !(error instanceof TypeError))
          throw refusalFor(error);
      }
    }
    return undefined;
  }
}

function withoutScheme(passcode: string): string {
  return passcode.trim().replace(/^Bearer +/i, "");
}

function headerOf(token: string): JWSHeaderParameters | undefined {
  try {
    return decodeProtectedHeader(token);
  } catch {
    return undefined;
  }
}

/** A provider signs other things than logins with the same keys, for the same audience. */
function requireLoginToken({ typ }: JWSHeaderParameters, { events, cnf }: JWTPayload): void {
  const refusal = (what: string): AuthenticationError =>
    new AuthenticationError(`the token ${what}; give a plain bearer access token`, "wrong token type");
  if (typ !== undefined && !LOGIN_TYPES.test(String(typ))) throw refusal("has a typ other than JWT or at+jwt");
  // RFC 8417 makes it an object. A text or a list is an application's own claim of that name.
  if (typeof events === "object" && events !== null && !Array.isArray(events))
    throw refusal("reports an event, such as a logout (its events claim)");
  if (cnf !== undefined) throw refusal("is bound to a key (its cnf claim), which this server cannot check");
}

function identityIn(claims: JWTPayload, claim: string | undefined): string {
  const usual = claims.ClientID === "" ? claims.sub : (claims.ClientID ?? claims.sub);
  const identity = claim === undefined ? usual : claimIn(claims, claim);
  if (typeof identity === "string" && identity !== "") return identity;
  throw new AuthenticationError(
    `the token needs a ${claim ?? "ClientID or sub"} claim that is text`,
    "token names nobody",
  );
}

function codeOf(error: unknown): string | undefined {
  return (error as { code?: string }).code;
}

// In our own words, because jose's can quote parts of the token.
function refusalFor(error: unknown): AuthenticationError {
  const { claim, reason } = error as { claim?: string; reason?: string };
  if (codeOf(error) === "ERR_JWT_EXPIRED") return expired();
  if (claim === "iss")
    return new AuthenticationError("the token's issuer (iss) is not one that this server trusts", "wrong token issuer");
  if (claim === "nbf" && reason === "check_failed")
    return new AuthenticationError("the token is not valid yet", "token not yet valid");
  return malformed();
}

function expired(): AuthenticationError {
  return new AuthenticationError("the token has expired", "token expired");
}

function malformed(): AuthenticationError {
  return new AuthenticationError("the passcode is not a well-formed JWT", "malformed token");
}
