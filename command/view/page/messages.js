// The messages of the server's stream. ../messages.cpp writes them.

/**
 * @typedef {object} TileStatus
 * @property {string} name
 * @property {string} state One word, such as "live".
 * @property {string} problem Why there is no live picture, or empty.
 * @property {string} note What else is wrong, or empty.
 * @property {number} width
 * @property {number} height
 * @property {number | null} rate Frames a second.
 * @property {{name: string}[]} models
 */

/**
 * It comes about once a second.
 * @typedef {object} Status
 * @property {"status"} type
 * @property {TileStatus[]} tiles
 * @property {string} problem Why there are no tiles.
 * @property {number} time_ms When it was sent, on the server's monotonic clock.
 */

/**
 * Left, top, right and bottom, as fractions of the upright picture. Then its colour and caption.
 * @typedef {[number, number, number, number, string, string]} Box
 */

/**
 * A compressed picture, with its boxes. A tile's pictures come in decoding order.
 * @typedef {object} Picture
 * @property {"picture"} type
 * @property {string} tile
 * @property {string} codec "jpeg", or a WebCodecs codec string.
 * @property {number} time_us The capture time.
 * @property {boolean} keyframe
 * @property {boolean} restarts It is a keyframe that does not continue the pictures before it.
 * @property {number} pixel_aspect
 * @property {string} orientation GStreamer's image-orientation tag, such as "flip-rotate-90".
 * @property {{name: string, boxes: Box[]}[]} models The name is empty for the frame's own regions.
 * @property {Uint8Array<ArrayBuffer>} data
 */

/** @typedef {Status | Picture} Message */

/**
 * A message is two little-endian 32-bit lengths, and then that much JSON and that much data.
 * @param {ReadableStream<Uint8Array>} stream
 * @returns {AsyncGenerator<Message>}
 */
export async function* messagesIn(stream) {
  const reader = stream.getReader();
  const utf8 = new TextDecoder();
  /** @type {Uint8Array} */
  let unread = new Uint8Array();

  /** @param {number} count */
  async function read(count) {
    const bytes = new Uint8Array(count);
    for (let filled = 0; filled < count; ) {
      if (unread.length === 0) {
        const { value } = await reader.read();
        if (!value) throw new Error("The stream has ended");
        unread = value;
      }
      const part = unread.subarray(0, count - filled);
      bytes.set(part, filled);
      filled += part.length;
      unread = unread.subarray(part.length);
    }
    return bytes;
  }

  for (;;) {
    const lengths = new DataView((await read(8)).buffer);
    const message = JSON.parse(utf8.decode(await read(lengths.getUint32(0, true))));
    message.data = await read(lengths.getUint32(4, true));
    yield message;
  }
}
