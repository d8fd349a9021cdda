import { type FileSource, loadFile } from "./files.ts";
import type { Certificates } from "./network/listener.ts";
import type { Users } from "./passwords/users-file.ts";
import type { PolicyRule } from "./policy/policy-file.ts";
import type { TokenKey } from "./tokens/keys.ts";

const VARIABLES = {
  tlsCertFile: "STOMPGATE_TLS_CERT_FILE",
  tlsKeyFile: "STOMPGATE_TLS_KEY_FILE",
  tlsClientCaFile: "STOMPGATE_TLS_CLIENT_CA_FILE",
  usersFile: "STOMPGATE_USERS_FILE",
  jwtKeyFile: "STOMPGATE_JWT_KEY_FILE",
  jwtAlgorithm: "STOMPGATE_JWT_ALGORITHM",
  jwksUrl: "STOMPGATE_JWKS_URL",
  jwtAudience: "STOMPGATE_JWT_AUDIENCE",
  jwtIssuer: "STOMPGATE_JWT_ISSUER",
  jwtIdentityClaim: "STOMPGATE_JWT_IDENTITY_CLAIM",
  jwtEndAtExpiry: "STOMPGATE_JWT_END_AT_EXPIRY",
  policyFile: "STOMPGATE_POLICY_FILE",
} as const;

type AccessFileKey = keyof typeof VARIABLES;

export interface AccessSettings
  extends Readonly<
    Partial<Record<Exclude<AccessFileKey, "jwtAudience" | "jwtIssuer" | "jwtEndAtExpiry" | "policyFile">, string>>
  > {
  readonly policyFile?: FileSource;
  readonly jwtAudience?: string[];
  readonly jwtIssuer?: string[];
  readonly jwtEndAtExpiry?: boolean;
  readonly jwtClockSkewSeconds?: number;
  readonly profile?: string;
}

/** The first is useless without one of the rest. Ignoring it would leave open a door that its owner thinks shut. */
const NEEDS: readonly (readonly [AccessFileKey, AccessFileKey, AccessFileKey?])[] = [
  ["tlsCertFile", "tlsKeyFile"],
  ["tlsKeyFile", "tlsCertFile"],
  ["tlsClientCaFile", "tlsCertFile"],
  ["jwtKeyFile", "jwtAlgorithm"],
  // A provider signs tokens for all its applications, and often all its tenants, with the same keys.
  ["jwksUrl", "jwtAudience"],
  ["jwksUrl", "jwtIssuer"],
  ...(["jwtAlgorithm", "jwtAudience", "jwtIssuer", "jwtIdentityClaim", "jwtEndAtExpiry"] as const).map(
    (key) => [key, "jwtKeyFile", "jwksUrl"] as const,
  ),
];

export interface AccessFiles {
  certificates?: Certificates;
  users?: Users;
  tokenKeys?: readonly TokenKey[];
  rules?: readonly PolicyRule[];
}

/** Reads and checks every file that the settings name. The crypto modules load only for those who use them. */
export async function readAccessFiles(settings: AccessSettings, hasDefinedUsers = false): Promise<AccessFiles> {
  for (const [given, needed, other] of NEEDS) {
    if (!settings[given] || settings[needed] || (other && settings[other])) continue;
    const orOther = other ? `, or ${VARIABLES[other]}` : "";
    throw new Error(`${VARIABLES[given]} is set, so ${VARIABLES[needed]} must be set too${orOther}`);
  }

  const { tlsCertFile, tlsKeyFile, tlsClientCaFile, usersFile, jwtKeyFile, jwtAlgorithm, policyFile } = settings;
  const files: AccessFiles = {};
  if (tlsCertFile && tlsKeyFile) {
    const { loadCertificates } = await import("./network/certificates.ts");
    files.certificates = await loadCertificates({
      certFile: tlsCertFile,
      keyFile: tlsKeyFile,
      clientCaFile: tlsClientCaFile,
      requireClientCertificate: Boolean(
        tlsClientCaFile && !usersFile && !hasDefinedUsers && !jwtKeyFile && !settings.jwksUrl,
      ),
    });
  }
  if (usersFile) {
    const { parseUsers } = await import("./passwords/users-file.ts");
    files.users = await loadFile(VARIABLES.usersFile, usersFile, (text) => {
      // More likely a file caught half-written than a wish to lock everyone out.
      if (text.trim() === "") throw new Error("it is empty; add a login with stompgate add-user");
      return parseUsers(text);
    });
  }
  if (jwtKeyFile && jwtAlgorithm) {
    const { parseTokenKeys } = await import("./tokens/keys.ts");
    files.tokenKeys = await loadFile(VARIABLES.jwtKeyFile, jwtKeyFile, (text) => parseTokenKeys(text, jwtAlgorithm));
  }
  if (policyFile) {
    const { parseRules } = await import("./policy/policy-file.ts");
    files.rules = await loadFile(VARIABLES.policyFile, policyFile, parseRules);
  }
  return files;
}
