// Two pictures, laid alike and magnified together: side by side, flickering, overlaid or as their difference.

import { bar, element, hint } from "./dom.js";
import { layer } from "./layers.js";
import { evening } from "./levels.js";
import { boxAround, corners, project, wholeOf, widened } from "./transforms.js";
import { Zoom } from "./zoom.js";

const MODES = {
  side: ["Side by side", "Choose a spot to magnify it in both, and drag to move."],
  flicker: ["Flicker", "They take turns, so what differs seems to move."],
  overlay: ["Overlay", "One shows through the other."],
  difference: ["Difference", "What is alike is black, once brightness and contrast are evened out."],
};
const MOST_BEYOND = 2; // how far the second may be followed past the first's edge, in the first's sides
let mode = "side"; // it stays from one pair to the next

/**
 * Each side has a `picture`, a `label` and any `outlines`. `matrix` leads from the second's pixels to the first's,
 * and `home` is the box of the first that is shown at the start, if not all of both.
 */
export function viewer(first, second, matrix, home) {
  const [ours, theirs] = [wholeOf(first.picture), project(matrix, corners(wholeOf(second.picture)))];
  const bounds = boxAround([...corners(ours), ...theirs], widened(ours, MOST_BEYOND));
  const zoom = new Zoom(bounds, (home ??= bounds));
  const layers = [[first, new DOMMatrix()], [second, matrix]].map(([{ picture, label, outlines = [] }, matrix]) =>
    layer(picture, { matrix, label, shapes: outlines.map((points) => element("polygon", { class: "outline", points: project(matrix, points).join(" ") })) }));
  const even = (filter) => layers[1].node.style.setProperty("--evened", filter);
  evening(layers, home).then(even, () => {}); // or one of them cannot be read

  const panes = element("div", { class: `panes ${home[2] > 2.5 * home[3] ? "strip" : home[2] > home[3] ? "wide" : ""}` });
  const oninput = ({ target }) => panes.style.setProperty("--share", target.value / 100);
  const blend = element("label", { class: "choice" }, first.label, element("input", { type: "range", "aria-label": "Blend", oninput }), second.label);
  const advice = hint();
  const buttons = Object.entries(MODES).map(([name, [text]]) => element("button", { id: name, type: "button", onclick: () => choose(name) }, text));
  function choose(name) {
    panes.dataset.mode = mode = name;
    const both = `${first.label} and ${second.label}`;
    panes.replaceChildren(...(mode === "side" ? [first, second].map(({ label }, at) => zoom.pane(label, [layers[at]])) : [zoom.pane(both, layers)]));
    for (const button of buttons) button.ariaPressed = button.id === mode;
    blend.hidden = mode !== "overlay";
    advice.textContent = MODES[mode][1];
  }
  choose(mode);
  const modes = element("div", { class: "modes", role: "group", "aria-label": "How to compare" }, buttons);
  return element("section", { class: "viewer", "aria-label": "Close comparison" }, bar(modes, zoom.controls(), blend), panes, advice);
}
