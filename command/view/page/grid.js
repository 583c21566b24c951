// Arranges the tiles so that they are as large as fits the window.

import { find, setChildren } from "./dom.js";

/** Tiles get no narrower than this. The grid scrolls instead. */
const LEAST_WIDTH = 150;

export class Grid {
  #element = find("#grid");
  /** @type {import("./tile.js").Tile[]} */
  #tiles = [];
  #room = new DOMRectReadOnly();

  constructor() {
    new ResizeObserver(([entry]) => {
      this.#room = entry.contentRect;
      this.arrange();
    }).observe(find("main"));
  }

  /** @param {import("./tile.js").Tile[]} tiles */
  show(tiles) {
    this.#tiles = tiles;
    setChildren(
      this.#element,
      tiles.map(({ element }) => element),
    );
    this.arrange();
  }

  arrange() {
    const style = getComputedStyle(this.#element);
    const gap = parseFloat(style.getPropertyValue("--gap"));
    const bar = parseFloat(style.getPropertyValue("--bar-height"));
    const aspect = this.#usualAspect();
    const count = this.#tiles.length;
    /** @param {number} columns */
    const widthAcross = (columns) => (this.#room.width + gap) / columns - gap;

    let best = { columns: 1, width: 0 };
    for (let columns = 1; columns <= count; ++columns) {
      const height = (this.#room.height + gap) / Math.ceil(count / columns) - gap - bar;
      const width = Math.min(widthAcross(columns), height * aspect);
      if (width > best.width) best = { columns, width };
    }
    if (best.width < LEAST_WIDTH && count > 1) {
      const fitting = Math.floor((this.#room.width + gap) / (LEAST_WIDTH + gap));
      const columns = Math.max(Math.min(fitting, count), 1);
      best = { columns, width: Math.min(widthAcross(columns), 1.5 * LEAST_WIDTH) };
    }
    this.#element.style.setProperty("--aspect", `${aspect}`);
    this.#element.style.setProperty("--columns", `${best.columns}`);
    this.#element.style.setProperty("--tile-width", `${Math.floor(best.width)}px`);
  }

  /** All tiles have one shape: the median of their pictures', within reason. */
  #usualAspect() {
    const aspects = this.#tiles.flatMap(({ aspect }) => aspect ?? []).sort((a, b) => a - b);
    return Math.min(Math.max(aspects[aspects.length >> 1] ?? 16 / 9, 1 / 2), 4);
  }
}
