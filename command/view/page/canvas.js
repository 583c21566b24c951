// Draws a picture and its boxes on one canvas, so that they always reach the screen together.

/** @typedef {import("./messages.js").Picture} Picture */
/** @typedef {{x: number, y: number, width: number, height: number}} Area */

/**
 * @typedef {object} Decoded
 * @property {VideoFrame | ImageBitmap} image
 * @property {Picture} picture
 */

/** Captions cost time, and past this many they hide the picture. */
const MOST_CAPTIONS = 200;
/** In a narrower tile, any would. */
const LEAST_WIDTH_FOR_CAPTIONS = 240;

/** @param {Picture} picture */
function orientationOf({ orientation }) {
  const [, flip, degrees] = /^(flip-)?rotate-(90|180|270|0)/.exec(orientation) ?? [];
  return { isMirrored: Boolean(flip), quarterTurns: Number(degrees ?? 0) / 90 };
}

/** @param {VideoFrame | ImageBitmap} image */
function sizeOf(image) {
  return "visibleRect" in image ? (image.visibleRect ?? new DOMRect()) : image;
}

/**
 * Width over height, once the picture is upright and its pixels are square.
 * @param {Decoded} decoded
 */
export function aspectOf({ image, picture }) {
  const { width, height } = sizeOf(image);
  const aspect = (width * picture.pixel_aspect) / height;
  return orientationOf(picture).quarterTurns % 2 ? 1 / aspect : aspect;
}

/**
 * Fits the picture into the canvas.
 * @param {CanvasRenderingContext2D} context
 * @param {Decoded} decoded
 * @param {(model: string) => boolean} isShown
 */
export function draw(context, decoded, isShown) {
  const { canvas } = context;
  const aspect = aspectOf(decoded);
  const width = Math.min(canvas.width, Math.round(canvas.height * aspect));
  const height = Math.min(canvas.height, Math.round(canvas.width / aspect));
  const area = { x: (canvas.width - width) >> 1, y: (canvas.height - height) >> 1, width, height };
  context.clearRect(0, 0, canvas.width, canvas.height);
  drawUpright(context, decoded, area);
  const models = decoded.picture.models.filter(({ name }) => isShown(name));
  drawBoxes(
    context,
    models.flatMap(({ boxes }) => boxes),
    area,
  );
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Decoded} decoded
 * @param {Area} area
 */
function drawUpright(context, { image, picture }, area) {
  const { isMirrored, quarterTurns } = orientationOf(picture);
  const [width, height] = quarterTurns % 2 ? [area.height, area.width] : [area.width, area.height];
  context.translate(area.x + area.width / 2, area.y + area.height / 2);
  context.rotate((quarterTurns * Math.PI) / 2);
  context.scale(isMirrored ? -1 : 1, 1);
  // Below half the size, plain bilinear scaling would flicker.
  context.imageSmoothingQuality = 2 * width < sizeOf(image).width ? "medium" : "low";
  context.drawImage(image, -width / 2, -height / 2, width, height);
  context.resetTransform();
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {import("./messages.js").Box[]} boxes
 * @param {Area} area
 */
function drawBoxes(context, boxes, area) {
  const scale = window.devicePixelRatio;
  const fontSize = Math.round(Math.min(Math.max(area.width / 40, 10 * scale), 15 * scale));
  const line = Math.round(fontSize / 6.5);
  const padding = Math.round(fontSize / 4);
  const captionHeight = fontSize + padding;
  /** @param {number} fraction */
  const xOf = (fraction) => area.x + Math.round(fraction * area.width);
  /** @param {number} fraction */
  const yOf = (fraction) => area.y + Math.round(fraction * area.height);

  context.lineWidth = line;
  for (const [left, top, right, bottom, colour] of boxes) {
    const [x, y] = [xOf(left) + line / 2, yOf(top) + line / 2];
    context.strokeStyle = colour;
    context.strokeRect(x, y, xOf(right) - line / 2 - x, yOf(bottom) - line / 2 - y);
  }

  if (context.canvas.width < LEAST_WIDTH_FOR_CAPTIONS * scale) return;
  context.font = `600 ${fontSize}px system-ui, sans-serif`;
  context.textBaseline = "middle";
  for (const [left, top, , , colour, caption] of boxes.slice(0, MOST_CAPTIONS)) {
    if (!caption) continue;
    const width = Math.min(Math.ceil(context.measureText(caption).width) + 2 * padding, area.width);
    const x = Math.min(xOf(left), area.x + area.width - width);
    // It goes above the box, or inside it at the top of the picture.
    const y = yOf(top) - captionHeight >= area.y ? yOf(top) - captionHeight : yOf(top);
    context.fillStyle = colour;
    context.fillRect(x, y, width, captionHeight);
    context.fillStyle = "black";
    context.fillText(caption, x + padding, y + captionHeight / 2 + scale / 2, width - 2 * padding);
  }
}
