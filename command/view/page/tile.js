// One ring: its picture, its name and its state.

import { aspectOf, draw } from "./canvas.js";
import { JpegDecoder, StreamDecoder } from "./decoders.js";
import { find, fromTemplate, setText } from "./dom.js";

/**
 * @typedef {object} Owner
 * @property {(model: string) => boolean} isShown
 * @property {(codec: string, isUnsupported: boolean) => void} onGivingUp
 * @property {() => void} onNewAspect
 */

/** @type {Record<string, string>} By the start of a codec string. */
const CODEC_NAMES = { avc1: "H.264", hev1: "H.265", jpeg: "JPEG" };

const LONGEST_GOP_US = 30e6;

export class Tile {
  element = /** @type {HTMLAnchorElement} */ (fromTemplate("#tile"));
  /** The picture's width over its height, or null before the first. @type {number | null} */
  aspect = null;

  #owner;
  #status;
  #canvas = /** @type {HTMLCanvasElement} */ (find("canvas", this.element));
  #context = /** @type {CanvasRenderingContext2D} */ (
    this.#canvas.getContext("2d", { alpha: false })
  );
  #resizes = new ResizeObserver(() => this.#resize());
  #stream;
  #jpeg;
  /** @type {import("./canvas.js").Decoded | null} */
  #newest = null;
  #isDrawDue = false;
  #isClosed = false;

  /**
   * @param {import("./messages.js").TileStatus} status
   * @param {Owner} owner
   */
  constructor(status, owner) {
    this.#owner = owner;
    this.#status = status;
    const output = { onImage: this.#show.bind(this), onGivingUp: owner.onGivingUp };
    this.#stream = new StreamDecoder(output);
    this.#jpeg = new JpegDecoder(output);
    this.#resizes.observe(this.#canvas);
    this.element.dataset.name = status.name;
  }

  /** @param {import("./messages.js").TileStatus} status */
  update(status) {
    this.#status = status;
    const { name, state, problem, note, width, height, rate } = status;
    const codec = CODEC_NAMES[this.#newest?.picture.codec.slice(0, 4) ?? ""];
    const texts = {
      name,
      state,
      note: problem ? "" : note,
      problem: problem || (this.#newest ? "" : "Waiting for a picture…"),
      format: [width ? `${width}×${height}` : "", codec].filter(Boolean).join(" · "),
      rate: rate === null || problem ? "" : `${rate.toFixed(rate < 9.95 ? 1 : 0)} fps`,
    };
    for (const [part, text] of Object.entries(texts)) setText(find(`.${part}`, this.element), text);
    find(".name", this.element).title = name;
    find(".state", this.element).dataset.state = state;
  }

  /** @param {import("./messages.js").Picture} picture */
  push(picture) {
    if (picture.codec !== "jpeg") return this.#stream.push(picture);
    this.#stream.close();
    this.#jpeg.push(picture);
  }

  /** Draws the newest picture when the screen next refreshes. */
  redraw() {
    if (this.#isDrawDue) return;
    this.#isDrawDue = true;
    requestAnimationFrame(() => {
      this.#isDrawDue = false;
      this.#draw();
    });
  }

  close() {
    this.#isClosed = true;
    this.#resizes.disconnect();
    this.#stream.close();
    this.#newest?.image.close();
    this.#newest = null;
  }

  /**
   * @param {VideoFrame | ImageBitmap} image
   * @param {import("./messages.js").Picture} picture
   */
  #show(image, picture) {
    // A new connection starts at a keyframe, so it repeats pictures that have been shown.
    const behind = (this.#newest?.picture.time_us ?? 0) - picture.time_us;
    const isRepeated = picture.codec !== "jpeg" && behind > 0 && behind < LONGEST_GOP_US;
    if (this.#isClosed || isRepeated) return image.close();
    const isFirst = !this.#newest;
    this.#newest?.image.close();
    this.#newest = { image, picture };
    if (isFirst) this.update(this.#status);
    const aspect = aspectOf(this.#newest);
    if (aspect !== this.aspect) {
      this.aspect = aspect;
      this.#owner.onNewAspect();
    }
    this.redraw();
  }

  #resize() {
    this.#canvas.width = Math.round(this.#canvas.clientWidth * window.devicePixelRatio);
    this.#canvas.height = Math.round(this.#canvas.clientHeight * window.devicePixelRatio);
    this.#draw();
  }

  #draw() {
    if (this.#newest) draw(this.#context, this.#newest, this.#owner.isShown);
  }
}
