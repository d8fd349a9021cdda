// What the API answers. The OpenAPI document, the dashboard's types and the command line's all come from here.
import type { z } from "zod";

export * from "./channels.ts";
export * from "./connections.ts";
export * from "./messages.ts";
export * from "./reports.ts";
export * from "./routing.ts";
export * from "./server.ts";

export type Shape<T extends z.ZodType> = z.output<T>;
