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
