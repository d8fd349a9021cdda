/** Advice for a certificate or key that is not text. */
export const TO_PEM =
  "it must be PEM. Convert a .p12 or .pfx with: openssl pkcs12 -in <file> -nodes -out both.pem, and give that as both the certificate and the key. Convert a .der or .cer with: openssl x509 -inform der -in <file> -out cert.pem";

export interface PemBlock {
  /** Such as "CERTIFICATE". */
  readonly label: string;
  /** With LF line ends and no indentation, which every TLS library reads. */
  readonly pem: string;
}

/** Text between blocks is skipped, as OpenSSL skips it. */
export function pemBlocks(text: string): PemBlock[] {
  const blocks = [...text.matchAll(/-----BEGIN ([A-Z\d ]+)-----(.*?)-----END \1-----/gs)];
  if (blocks.length < text.split("-----BEGIN ").length - 1)
    throw new Error("a -----BEGIN line has no matching -----END line; the file may be cut short");
  return blocks.map(([, label = "", body = ""]) => ({
    label,
    pem: `-----BEGIN ${label}-----\n${body.trim().split(/\s+/).join("\n")}\n-----END ${label}-----\n`,
  }));
}

/** Replaces a crypto library's wording, which differs by runtime and rarely helps. */
export function orExplain<T>(explanation: string, parse: () => T): T {
  try {
    return parse();
  } catch (cause) {
    throw new Error(explanation, { cause });
  }
}
