import type { Socket } from "node:net";
import type { Cancel, Clock } from "../../../src/broker/clock.ts";
import type { WebSocketOptions } from "../../../src/server/runtime.ts";
import type { Connection, PeerInfo, Transport } from "../../../src/session/connection.ts";
import { PushedInput } from "../pushed-input.ts";
import { SocketOutput } from "../socket-output.ts";
import { CloseCode, controlFrame, MESSAGE_FRAMING, Opcode } from "./protocol.ts";
import { WebSocketReader } from "./reader.ts";

const ignore = (): void => {};

/** Incoming messages are read as one stream of bytes, and each outgoing frame is a message of its own. */
export class WebSocketConnection implements Connection {
  readonly transport: Transport;
  readonly remote: Connection["remote"];
  readonly certificate: Connection["certificate"];
  readonly principal: Connection["principal"];
  readonly readable: ReadableStream<Uint8Array>;
  readonly writable: WritableStream<Uint8Array>;
  readonly framing = MESSAGE_FRAMING;
  readonly #socket: Socket;
  readonly #clock: Clock;
  readonly #reader: WebSocketReader;
  readonly #input: PushedInput;
  readonly #output: SocketOutput;
  /** Settles once the socket has taken our close frame, after which nothing is written. */
  #closeSent: Promise<void> | undefined;
  #cancelPing: Cancel | undefined;
  #heardFrom = false;
  /** One ping or pong at a time, so that none pile up for a peer that does not read. */
  #controlUnsent = false;

  /** `early` came in the same read as the upgrade request. */
  constructor(socket: Socket, peer: PeerInfo, early: Uint8Array, options: WebSocketOptions) {
    this.transport = peer.transport;
    this.remote = peer.remote;
    this.certificate = peer.certificate;
    this.principal = peer.principal;
    this.#socket = socket;
    this.#clock = options.clock;
    this.#reader = new WebSocketReader(options.maxMessageBytes);
    this.#input = new PushedInput(socket);
    this.#output = new SocketOutput(socket);
    this.readable = this.#input.readable;
    this.writable = new WritableStream<Uint8Array>({
      write: (chunk) => this.#write(chunk),
      close: () => this.#sendClose(CloseCode.normal),
    });

    if (options.pingIntervalMs > 0) this.#pingWhenSilent(options.pingIntervalMs / 2);
    socket.on("data", (chunk: Uint8Array) => this.#read(chunk));
    socket.on("end", () => this.#end());
    socket.on("close", () => this.destroy());
    if (early.length > 0) this.#read(early);
  }

  destroy(): void {
    this.#socket.destroy();
    this.#output.abandon();
    this.#end();
  }

  /** Any bytes at all, a pong's too, lead to a chunk and so count as a sign of life. */
  #read(chunk: Uint8Array): void {
    const reader = this.#reader;
    this.#heardFrom = true;
    this.#input.push(reader.read(chunk));
    this.#answerPing();
    if (reader.closeCode === undefined) return;
    void this.#sendClose(reader.closeCode);
    this.#end();
  }

  #write(chunk: Uint8Array): Promise<void> {
    if (this.#closeSent) throw new Error("the WebSocket is closed");
    return this.#output.write(chunk);
  }

  #sendClose(code: number): Promise<void> {
    this.#cancelPing?.();
    this.#closeSent ??= this.#output.write(controlFrame(Opcode.close, [code >> 8, code])).catch(ignore);
    return this.#closeSent;
  }

  #answerPing(): void {
    const { ping } = this.#reader;
    if (ping && this.#sendControl(Opcode.pong, ping)) this.#reader.ping = undefined;
  }

  #sendControl(opcode: number, payload?: Uint8Array): boolean {
    if (this.#controlUnsent || this.#closeSent) return false;
    this.#controlUnsent = true;
    this.#output.write(controlFrame(opcode, payload)).then(() => {
      this.#controlUnsent = false;
      this.#answerPing();
    }, ignore);
    return true;
  }

  /** A browser answers pings even while it starves a background tab of the timers that send heart-beats. */
  #pingWhenSilent(checkEveryMs: number): void {
    this.#cancelPing = this.#clock.after(checkEveryMs, () => {
      this.#pingWhenSilent(checkEveryMs);
      if (!this.#heardFrom) this.#sendControl(Opcode.ping);
      this.#heardFrom = false;
    });
  }

  #end(): void {
    this.#cancelPing?.();
    this.#input.end();
    if (this.#socket.writable) this.#socket.end();
  }
}
