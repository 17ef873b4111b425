// A picture under a zoom. It may be warped onto another, and its visible part is fetched sharper as it is needed.

import { element } from "./dom.js";
import { cropped, sized } from "./pictures.js";
import { boxAround, corners, project, wholeOf } from "./transforms.js";

const SIDE = 1280; // of the whole picture, and of a close-up
const COARSE = 96; // the side at which grey levels are read
const SETTLED = 200; // milliseconds without a move, before a close-up is fetched

/** `matrix` leads from its pixels to those of the zoomed picture, in which the `shapes` are. */
export function layer(picture, { matrix = new DOMMatrix(), shapes = [], label } = {}) {
  const boxes = new Map(); // for each image, the part of the picture that it shows
  const imageOf = (src, box) => {
    const image = element("img", { src, alt: "", draggable: "false", onerror: () => image.remove() });
    boxes.set(image, box);
    return image;
  };
  const sources = [picture.thumbnail, sized(picture, SIDE)].filter(Boolean);
  const images = element("div", { class: "images" }, sources.map((src) => imageOf(src, wholeOf(picture))));
  const drawing = element("svg", { "aria-hidden": "true" }, shapes);
  const node = element("div", { class: "layer" }, images, drawing, label && element("span", { class: "badge" }, label));
  let toScreen, timer, closeUp;

  // An image is laid out at about its size on screen, as a browser shrinks it well only then.
  function place() {
    const [[x, y], [u, v]] = project(toScreen, [[picture.width / 2, picture.height / 2], [picture.width / 2 + 1, picture.height / 2]]);
    for (const [image, [left, top, width, height]] of boxes) {
      const size = [width, height].map((side) => Math.ceil(side * Math.min(Math.hypot(u - x, v - y), (2 * SIDE) / Math.max(width, height))));
      const transform = toScreen.translate(left, top).scale(width / size[0], height / size[1]);
      Object.assign(image.style, { width: `${size[0]}px`, height: `${size[1]}px`, transform });
    }
  }

  async function sharpen(box) {
    const own = timer;
    const image = imageOf(await (picture.closeUp?.(box) ?? cropped(picture, box, SIDE)), box);
    await image.decode();
    if (own !== timer) return boxes.delete(image);
    boxes.delete(closeUp);
    closeUp?.remove();
    images.append((closeUp = image));
    place();
  }

  /** `window` is the box that the pane shows, at `scale` screen pixels for each of its own. */
  function show(window, scale) {
    toScreen = new DOMMatrix().scale(scale).translate(-window[0], -window[1]).multiply(matrix);
    drawing.setAttribute("viewBox", window.join(" "));
    drawing.style.setProperty("--pixel", `${1 / scale}px`);
    place();
    clearTimeout(timer);
    const [box, longest] = [boxAround(project(matrix.inverse(), corners(window)), wholeOf(picture)), Math.max(picture.width, picture.height)];
    const gains = box && longest > SIDE && Math.max(box[2], box[3]) < 0.8 * longest && !picture.missing;
    timer = gains && setTimeout(() => sharpen(box).catch(() => {}), SETTLED); // the whole picture stays meanwhile
  }

  /** Its blurred grey levels at some points, from 0 to 1, or null where it has no pixels. */
  async function greysAt(points) {
    const [whole, context] = [[...boxes.keys()][sources.length - 1], new OffscreenCanvas(COARSE, COARSE).getContext("2d")];
    await whole.decode();
    context.drawImage(await createImageBitmap(whole, { resizeWidth: COARSE, resizeHeight: COARSE, resizeQuality: "high" }), 0, 0);
    const { data } = context.getImageData(0, 0, COARSE, COARSE);
    return project(matrix.inverse(), points).map(([x, y]) => {
      const [column, row] = [x / picture.width, y / picture.height].map((share) => Math.floor(share * COARSE));
      const [red, green, blue] = data.subarray(4 * (row * COARSE + column)); // as CSS weighs them
      return Math.min(column, row) >= 0 && Math.max(column, row) < COARSE ? (0.2126 * red + 0.7152 * green + 0.0722 * blue) / 255 : null;
    });
  }

  return { node, show, greysAt };
}
