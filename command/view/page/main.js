// Ties the page together: the server's messages go to the tiles, the grid and the legend.

import { Connection } from "./connection.js";
import { hasWebCodecs } from "./decoders.js";
import { find, setText } from "./dom.js";
import { Grid } from "./grid.js";
import { Legend } from "./legend.js";
import { Tile } from "./tile.js";

/** @type {Map<string, Tile>} Those that are shown, by name. */
const tiles = new Map();
/** What this browser cannot decode, so that the server sends JPEG. See ViewerRequest::lacks. */
const lacks = new Set(hasWebCodecs ? [] : ["webcodecs"]);
/** @type {import("./messages.js").Status} */
let status = { type: "status", tiles: [], problem: "", time_ms: 0 };

const grid = new Grid();
const legend = new Legend(() => {
  for (const tile of tiles.values()) tile.redraw();
});
const connection = new Connection({
  query: () => new URLSearchParams([["only", chosen()], ...[...lacks].map((it) => ["lacks", it])]),
  onMessage(message) {
    if (message.type === "picture") return tiles.get(message.tile)?.push(message);
    status = message;
    showStatus();
    showError(connection.lagOf(message));
  },
  onError: showError,
});

/** The name of the tile that is shown alone, or empty. It is in the URL, so Back returns. */
function chosen() {
  return new URLSearchParams(location.hash.slice(1)).get("only") ?? "";
}

/** @param {import("./messages.js").TileStatus} first */
function addTile(first) {
  const tile = new Tile(first, {
    isShown: (model) => legend.isShown(model),
    onNewAspect: () => grid.arrange(),
    onGivingUp(codec, isUnsupported) {
      lacks.add(isUnsupported ? codec : `${codec}/${first.name}`);
      connection.reopen();
    },
  });
  tiles.set(first.name, tile);
  return tile;
}

function showStatus() {
  const only = chosen();
  const shown = status.tiles.filter(({ name }) => !only || name === only);
  const names = new Set(shown.map(({ name }) => name));
  for (const [name, tile] of tiles) {
    if (names.has(name)) continue;
    tile.close();
    tiles.delete(name);
  }
  grid.show(
    shown.map((ring) => {
      const tile = tiles.get(ring.name) ?? addTile(ring);
      tile.update(ring);
      tile.element.hash = only ? "#" : `${new URLSearchParams({ only: ring.name })}`;
      return tile;
    }),
  );
  legend.show(shown.flatMap(({ models }) => models.map(({ name }) => name)));

  const live = shown.filter(({ problem }) => !problem).length;
  setText(find("#summary"), shown.length > 1 ? `${live} of ${shown.length} live` : "");
  setText(find("#empty"), only ? `There is no ${only} now. Waiting for it…` : status.problem);
  find("#empty").hidden = shown.length > 0;
  find("#back").hidden = !only;
  document.body.classList.toggle("alone", Boolean(only));
  document.title = only ? `${only} · cudaring` : "cudaring";
}

/** @param {string} reason Empty if the connection is fine. */
function showError(reason) {
  setText(find("#error"), reason);
  find("#error").hidden = !reason;
  if (reason) setText(find("#summary"), "");
  document.body.classList.toggle("disconnected", Boolean(reason));
}

window.addEventListener("hashchange", () => {
  showStatus();
  connection.reopen();
});
window.addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && chosen()) location.hash = "";
});
connection.reopen();
