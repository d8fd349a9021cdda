import type { Clock } from "../broker/clock.ts";
import { loadFile } from "./files.ts";
import type { Certificates } from "./listener.ts";
import { parseRules, type Rule } from "./policy-file.ts";
import type { Tokens } from "./tokens.ts";
import type { Users } from "./users-file.ts";

const VARIABLES = {
  tlsCertFile: "STOMPGATE_TLS_CERT_FILE",
  tlsKeyFile: "STOMPGATE_TLS_KEY_FILE",
  tlsClientCaFile: "STOMPGATE_TLS_CLIENT_CA_FILE",
  usersFile: "STOMPGATE_USERS_FILE",
  jwtKeyFile: "STOMPGATE_JWT_KEY_FILE",
  jwtAlgorithm: "STOMPGATE_JWT_ALGORITHM",
  policyFile: "STOMPGATE_POLICY_FILE",
} as const;

type Key = keyof typeof VARIABLES;
export type AccessSettings = { readonly [K in Key]?: string | undefined };

/** The first is useless without the second. Ignoring it would leave open a door that its owner thinks shut. */
const NEEDS: readonly (readonly [Key, Key])[] = [
  ["tlsCertFile", "tlsKeyFile"],
  ["tlsKeyFile", "tlsCertFile"],
  ["tlsClientCaFile", "tlsCertFile"],
  ["jwtKeyFile", "jwtAlgorithm"],
  ["jwtAlgorithm", "jwtKeyFile"],
];

export interface AccessFiles {
  certificates?: Certificates;
  users?: Users;
  tokens?: Tokens;
  rules?: readonly Rule[];
}

/** Reads and checks every file that the settings name. The crypto modules load only for those who use them. */
export async function readAccessFiles(settings: AccessSettings, clock: Clock): Promise<AccessFiles> {
  for (const [given, needed] of NEEDS)
    if (settings[given] && !settings[needed])
      throw new Error(`${VARIABLES[given]} is set, so ${VARIABLES[needed]} must be set too`);

  const { tlsCertFile, tlsKeyFile, tlsClientCaFile, usersFile, jwtKeyFile, jwtAlgorithm, policyFile } = settings;
  const files: AccessFiles = {};
  if (tlsCertFile && tlsKeyFile) {
    const { loadCertificates } = await import("./certificates.ts");
    files.certificates = await loadCertificates({
      certFile: tlsCertFile,
      keyFile: tlsKeyFile,
      clientCaFile: tlsClientCaFile,
      requireClientCertificate: Boolean(tlsClientCaFile && !usersFile && !jwtKeyFile),
    });
  }
  if (usersFile) {
    const { parseUsers } = await import("./users-file.ts");
    files.users = await loadFile(VARIABLES.usersFile, usersFile, (text) => {
      // More likely a file caught half-written than a wish to lock everyone out.
      if (text.trim() === "") throw new Error("it is empty; add a login with stompgate add-user");
      return parseUsers(text);
    });
  }
  if (jwtKeyFile && jwtAlgorithm) {
    const { parseTokenKey } = await import("./tokens.ts");
    files.tokens = await loadFile(VARIABLES.jwtKeyFile, jwtKeyFile, (text) => parseTokenKey(text, jwtAlgorithm, clock));
  }
  if (policyFile) files.rules = await loadFile(VARIABLES.policyFile, policyFile, parseRules);
  return files;
}
