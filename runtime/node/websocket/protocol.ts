// The numbers of RFC 6455.
export const Opcode = { continuation: 0, text: 1, binary: 2, close: 8, ping: 9, pong: 10 } as const;
export const CloseCode = { normal: 1000, protocolError: 1002, notUtf8: 1007, tooLarge: 1009 } as const;

/** In a frame's first byte: it is the last of its message. */
export const FINAL = 0x80;
/** In its second: a length up to this stands there itself, and the next two values announce one of 2 and of 8 bytes. */
export const MAX_SHORT_LENGTH = 125;
export const LENGTH_16 = 126;
export const LENGTH_64 = 127;
