// The list of models, where each one's boxes are turned on and off.

import { find, fromTemplate, setChildren, setText } from "./dom.js";

export class Legend {
  #onToggle;
  /** @type {Map<string, HTMLElement>} */
  #entries = new Map();
  /** @type {Set<string>} A model stays hidden across its restarts. */
  #hidden = new Set();

  /** @param {() => void} onToggle */
  constructor(onToggle) {
    this.#onToggle = onToggle;
  }

  /** @param {string} model */
  isShown(model) {
    return !this.#hidden.has(model);
  }

  /** @param {string[]} models They may repeat. An empty name is for the frames' own regions. */
  show(models) {
    const entryFor = (/** @type {string} */ model) => this.#entries.get(model) ?? this.#make(model);
    this.#entries = new Map([...new Set(models)].sort().map((model) => [model, entryFor(model)]));
    setChildren(find("#legend"), [...this.#entries.values()]);
  }

  /** @param {string} model */
  #make(model) {
    const entry = fromTemplate("#model");
    setText(find("span", entry), model || "in the frames");
    const box = /** @type {HTMLInputElement} */ (find("input", entry));
    box.checked = this.isShown(model);
    box.addEventListener("change", () => {
      if (box.checked) this.#hidden.delete(model);
      else this.#hidden.add(model);
      this.#onToggle();
    });
    return entry;
  }
}
