import { type OpenAPIHono, z } from "@hono/zod-openapi";
import { HTTPException } from "hono/http-exception";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { BrokerFailure } from "../../broker/errors.ts";
import type { AdminArrival } from "../options.ts";
import type { Operator } from "./operator.ts";

export type AdminEnvironment = {
  Bindings: AdminArrival & {
    /** The direct peer, where that is known. */
    socketAddress: string | undefined;
  };
  /** `peer` is the client that trusted proxies name. */
  Variables: { peer: string | undefined; operator: Operator };
};
export type AdminApp = OpenAPIHono<AdminEnvironment>;

export const STATUS_OF: Readonly<Record<BrokerFailure, ContentfulStatusCode>> = {
  unavailable: 503,
  "too large": 413,
  denied: 403,
  "delay too long": 400,
  limit: 409,
  removed: 404,
  invalid: 400,
  "queue full": 409,
  timeout: 504,
  unsupported: 501,
};

export function refuse(status: ContentfulStatusCode, message: string): never {
  throw new HTTPException(status, { message });
}

/** A whole number in a path or a query, where every value arrives as text. */
export const whole = z.coerce.number().int();

export const paging = {
  offset: whole.min(0).default(0),
  limit: whole.min(1).max(1000).default(100),
};

export const search = z.string().max(512).optional();

export function pageOf<T>(rows: readonly T[], { offset, limit }: { offset: number; limit: number }): T[] {
  return rows.slice(offset, offset + limit);
}

/** Keeps the rows in which any of `textsOf` holds `text`, in either case. */
export function matching<T>(rows: T[], text: string | undefined, textsOf: (row: T) => unknown[]): T[] {
  const wanted = text?.toLowerCase();
  return wanted ? rows.filter((row) => textsOf(row).some((each) => String(each).toLowerCase().includes(wanted))) : rows;
}

export function isoTime(time: number): string {
  return new Date(time).toISOString();
}

/** For a time that a sender chose. That may lie beyond the year 9999, which the API's dates cannot show, so it is capped. */
export function timeOrNull(time: number | undefined): string | null {
  return time === undefined ? null : isoTime(Math.min(time, Date.UTC(9999, 11, 31)));
}
