// Decoding one tile's pictures. A browser that is too slow skips some, and queues only so many.

/** @typedef {import("./messages.js").Picture} Picture */

/**
 * @typedef {object} Output
 * @property {(image: VideoFrame | ImageBitmap, picture: Picture) => void} onImage Closes the image.
 * @property {(codec: string, isUnsupported: boolean) => void} onGivingUp
 */

/** WebCodecs exists only on localhost and over HTTPS. */
export const hasWebCodecs = "VideoDecoder" in window;

/** Pictures given to a VideoDecoder cannot be skipped any more, so the rest wait here. */
const MOST_IN_DECODER = 4;
/** With more waiting, a keyframe replaces them. */
const MOST_BEHIND = 15;
const MOST_WAITING = 600;
const MOST_WAITING_BYTES = 32 << 20;
/** A decoder that has taken so many pictures and given none back does not work. */
const MOST_UNANSWERED = 100;
const MOST_FAILURES = 3;
/** Drawing holds the decoder up. So while that is behind, a picture is drawn only this often. */
const CATCH_UP_INTERVAL_MS = 200;

/** Decodes H.264 and H.265 through WebCodecs. */
export class StreamDecoder {
  #output;
  /** @type {VideoDecoder | null} */
  #decoder = null;
  /** @type {Picture[]} */
  #waiting = [];
  #waitingBytes = 0;
  /** @type {Map<number, Picture>} Those in the decoder, by their time. */
  #decoding = new Map();
  /** The time of the keyframe that it started at, or Infinity while it waits for one. */
  #start = Infinity;
  /** Since the last picture that decoded, other than a keyframe. */
  #failures = 0;
  #lastShownMs = -Infinity;

  /** @param {Output} output */
  constructor(output) {
    this.#output = output;
  }

  /** @param {Picture} picture */
  push(picture) {
    if (this.#waiting.length > MOST_WAITING || this.#waitingBytes > MOST_WAITING_BYTES)
      this.close();
    if (picture.keyframe) {
      const isBehind = this.#waiting.length > MOST_BEHIND;
      if (picture.restarts || isBehind || !this.#decoder) this.#startAt(picture);
    }
    // This also skips an open GOP's leading pictures, which refer to the GOP before.
    if (picture.time_us < this.#start) return;
    this.#waiting.push(picture);
    this.#waitingBytes += picture.data.length;
    this.#feed(picture.codec);
  }

  /** Frees the decoder. It starts again at the next keyframe. */
  close() {
    if (this.#decoder?.state !== "closed") this.#decoder?.close();
    this.#decoder = null;
    this.#waiting = [];
    this.#waitingBytes = 0;
    this.#decoding.clear();
    this.#start = Infinity;
  }

  /** @param {Picture} keyframe */
  #startAt({ codec, time_us }) {
    this.close();
    const decoder = new VideoDecoder({
      output: (frame) => this.#deliver(frame),
      error: (error) => decoder === this.#decoder && this.#fail(codec, error),
    });
    decoder.addEventListener("dequeue", () => decoder === this.#decoder && this.#feed(codec));
    decoder.configure({ codec, optimizeForLatency: true });
    this.#decoder = decoder;
    this.#start = time_us;
  }

  /** @param {string} codec */
  #feed(codec) {
    try {
      while (this.#decoder?.state === "configured") {
        const picture = this.#decoder.decodeQueueSize < MOST_IN_DECODER && this.#waiting.shift();
        if (!picture) return;
        if (this.#decoding.size > MOST_UNANSWERED) throw new Error("The decoder gives no pictures");
        this.#waitingBytes -= picture.data.length;
        this.#decoding.set(picture.time_us, picture);
        const type = picture.keyframe ? "key" : "delta";
        const chunk = new EncodedVideoChunk({
          type,
          timestamp: picture.time_us,
          data: picture.data,
        });
        this.#decoder.decode(chunk);
      }
    } catch (error) {
      this.#fail(codec, /** @type {Error} */ (error));
    }
  }

  /** @param {VideoFrame} frame */
  #deliver(frame) {
    const picture = this.#decoding.get(frame.timestamp);
    for (const time of this.#decoding.keys()) {
      if (time <= frame.timestamp) this.#decoding.delete(time);
    }
    if (!picture) return frame.close();
    if (!picture.keyframe) this.#failures = 0;
    const isBehind = this.#waiting.length + (this.#decoder?.decodeQueueSize ?? 0) > 1;
    const now = performance.now();
    if (isBehind && now - this.#lastShownMs < CATCH_UP_INTERVAL_MS) return frame.close();
    this.#lastShownMs = now;
    this.#output.onImage(frame, picture);
  }

  /**
   * One failure may be damaged data, which the next keyframe mends.
   * @param {string} codec
   * @param {Error} error
   */
  #fail(codec, error) {
    console.warn(`Decoding ${codec}: ${error}`);
    this.close();
    const isUnsupported = error.name === "NotSupportedError";
    // It refuses a keyframe that is no IDR picture, and such a camera may never send one.
    const cannotStart = error.name === "DataError";
    if (isUnsupported || cannotStart || ++this.#failures >= MOST_FAILURES) {
      this.#failures = 0;
      this.#output.onGivingUp(codec, isUnsupported);
    }
  }
}

/** Decodes the newest JPEG, whenever the last is done. */
export class JpegDecoder {
  #output;
  /** @type {Picture | null} */
  #newest = null;
  #isBusy = false;

  /** @param {Output} output */
  constructor(output) {
    this.#output = output;
  }

  /** @param {Picture} picture */
  push(picture) {
    this.#newest = picture;
    if (!this.#isBusy) this.#decodeAll();
  }

  async #decodeAll() {
    this.#isBusy = true;
    while (this.#newest) {
      const picture = this.#newest;
      this.#newest = null;
      await createImageBitmap(new Blob([picture.data], { type: "image/jpeg" })).then(
        (image) => this.#output.onImage(image, picture),
        (error) => console.warn("Decoding a JPEG:", error),
      );
    }
    this.#isBusy = false;
  }
}
