// The three shapes of RPC, each turning a typed function into something that a `ServerCall` can run.
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { decode, encode, invalid } from "../../framing.ts";
import type { ServedBroker, ServiceOptions } from "../options.ts";
import type { CallHandler, ServerCall } from "./call.ts";
import type { Caller } from "./caller.ts";

/** What the handler of an RPC is given: its call, its caller and the server's shared parts. */
export interface MethodContext extends Pick<ServiceOptions, "clock" | "scheduler" | "settings"> {
  /** The back end, as the caller's virtual host sees it. */
  readonly broker: ServedBroker;
  readonly call: ServerCall;
  readonly caller: Caller;
  readonly userAgent: string;
}

export type Method = (context: MethodContext) => CallHandler;

interface Signature<Input extends DescMessage, Output extends DescMessage> {
  readonly input: Input;
  readonly output: Output;
}

export interface StreamHandler<Request> {
  receive(request: Request): Promise<void> | undefined;
  /** The client has half-closed. The call ends by itself once the requests in hand are answered. */
  finish?(): void;
}

export function unary<Input extends DescMessage, Output extends DescMessage>(
  { input, output }: Signature<Input, Output>,
  answer: (request: MessageShape<Input>, context: MethodContext) => Promise<MessageInitShape<Output>>,
): Method {
  return oneRequest({ input }, async (request, context) => {
    context.call.writer.add(encode(output, await answer(request, context)));
    context.call.end();
  });
}

/** For a method that writes its own replies and ends the call itself, or leaves it open. */
export function oneRequest<Input extends DescMessage>(
  { input }: { readonly input: Input },
  serve: (request: MessageShape<Input>, context: MethodContext) => Promise<void>,
): Method {
  return (context) => {
    let received = false;
    return {
      receive(message) {
        if (received) throw invalid("this method takes one request message");
        received = true;
        return serve(decode(input, message), context);
      },
      finish() {
        if (!received) throw invalid("the request message is missing");
      },
    };
  };
}

export function bidirectional<Input extends DescMessage>(
  { input }: { readonly input: Input },
  open: (context: MethodContext) => StreamHandler<MessageShape<Input>>,
): Method {
  return (context) => {
    const handler = open(context);
    context.call.writer.sendHeaders();
    return {
      receive: (message) => handler.receive(decode(input, message)),
      finish() {
        handler.finish?.();
        context.call.endWhenIdle();
      },
    };
  };
}
