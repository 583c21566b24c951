// The one connection that carries every tile. It reconnects, and is closed while the page is hidden.

import { messagesIn } from "./messages.js";

const RETRY_MS = 1000;
/** The server sends its status every second, so it is gone after this long a silence. */
const SILENCE_MS = 5000;
/** Buffers on the way can hold seconds of pictures. Beyond this, the page says so. */
const MOST_LAG_MS = 2000;
/** A browser makes six HTTP/1.1 connections to a host. One has to stay free, to load a page. */
const MOST_STREAMS = 5;
const TOO_MANY_PAGES = `This browser can show ${MOST_STREAMS} of these pages at once. Hide or close one, or open this one by another host name, such as localhost`;

/**
 * Runs `read`, if the browser's other pages leave a connection for it. Gives whether it has.
 * @param {() => Promise<void>} read
 */
async function withSeat(read) {
  const [load] = /** @type {PerformanceResourceTiming[]} */ (
    performance.getEntriesByType("navigation")
  );
  if (!navigator.locks || !load?.nextHopProtocol.startsWith("http/1"))
    return read().then(() => true);
  for (let seat = 0; seat < MOST_STREAMS; ++seat) {
    const sit = async (/** @type {Lock | null} */ lock) => lock && read().then(() => true);
    if (await navigator.locks.request(`seat ${seat}`, { ifAvailable: true }, sit)) return true;
  }
  return false;
}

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
  /** The least that this clock has been ahead of a status's, on this connection. */
  #leastOffsetMs = Infinity;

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
   * Says how far the pictures are behind, or is empty. Call it as each status arrives.
   * @param {import("./messages.js").Status} status
   */
  lagOf({ time_ms }) {
    const offset = performance.now() - time_ms;
    this.#leastOffsetMs = Math.min(this.#leastOffsetMs + 1, offset); // The clocks may drift.
    const lag = offset - this.#leastOffsetMs;
    if (lag < MOST_LAG_MS) return "";
    return `The pictures are ${Math.round(lag / 1000)} s behind: the connection is too slow for them`;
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
    const readAll = async () => {
      expectMore();
      const response = await fetch(`stream?${this.#listener.query()}`, { signal });
      if (!response.ok || !response.body) {
        reason = await response.text();
        return;
      }
      for await (const message of messagesIn(response.body)) {
        if (signal.aborted) return;
        expectMore();
        this.#listener.onMessage(message);
      }
    };
    this.#leastOffsetMs = Infinity;
    try {
      if (!(await withSeat(async () => (signal.aborted ? undefined : readAll()))))
        reason = TOO_MANY_PAGES;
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
