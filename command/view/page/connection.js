// The one connection that carries every tile. It reconnects, and is closed while the page is hidden.

import { messagesIn } from "./messages.js";

const RETRY_MS = 1000;
/** The server sends its status every second, so it is gone after this long a silence. */
const SILENCE_MS = 10_000;

/**
 * @typedef {object} Listener
 * @property {() => URLSearchParams} query What to ask for.
 * @property {(message: import("./messages.js").Message) => void} onMessage
 * @property {(reason: string) => void} onError
 */

export class Connection {
  #listener;
  #current = new AbortController();
  #timer = 0;

  /** @param {Listener} listener */
  constructor(listener) {
    this.#listener = listener;
    document.addEventListener("visibilitychange", () => this.reopen());
  }

  /** Starts over with the present query. Calls that come together make one new connection. */
  reopen() {
    this.#current.abort();
    this.#schedule(0, () => document.hidden || this.#read());
  }

  /**
   * Replaces whatever was scheduled.
   * @param {number} delayMs
   * @param {() => void} action
   */
  #schedule(delayMs, action) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, delayMs);
  }

  async #read() {
    this.#current = new AbortController();
    const { signal } = this.#current;
    let reason = "The connection to cudaring view is lost. Trying again…";
    const expectMore = () => this.#schedule(SILENCE_MS, () => this.#fail(reason));
    try {
      expectMore();
      const response = await fetch(`stream?${this.#listener.query()}`, { signal });
      if (!response.ok || !response.body) {
        reason = await response.text();
      } else {
        for await (const message of messagesIn(response.body)) {
          if (signal.aborted) return;
          expectMore();
          this.#listener.onMessage(message);
        }
      }
    } catch (error) {
      if (!signal.aborted) console.warn(error);
    }
    if (!signal.aborted) this.#fail(reason);
  }

  /** @param {string} reason */
  #fail(reason) {
    this.#current.abort();
    this.#listener.onError(reason);
    this.#schedule(RETRY_MS, () => this.reopen());
  }
}
