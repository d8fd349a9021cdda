export interface GroupMember {
  /** Its host's name and its STOMP port. */
  readonly name: string;
  readonly version: string;
  readonly isSelf: boolean;
  readonly role: "active" | "standby" | "rebuilding";
  /** How many commits it has yet to apply. */
  readonly lag: number;
}

/** A group, as one of its members last saw it. */
export interface GroupStatus {
  /** The database and the schema. */
  readonly name: string;
  /** Null while no server is known to hold the lease. */
  readonly term: string | null;
  readonly position: number | null;
  readonly journalBytes: number | null;
  readonly members: readonly GroupMember[];
  /** The subfolders of this member's data folder that hold data which the journal may lack. */
  readonly setAside: readonly string[];
  readonly problem: string | null;
}
