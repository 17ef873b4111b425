// Two of a group side by side, aligned, and magnified together.

import { request } from "./api.js";
import { action, bar, element, hint, link, linkButton, warning } from "./dom.js";
import { copyFacts, groupsOf } from "./duplicates.js";
import { caption, corners, cropped, nameOf, outline, sized } from "./pictures.js";

const MOST_ZOOM = 32;
const SIDE = 1280;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** From the first one's pixels to the second's. */
async function alignment(first, second, signal) {
  const { transform } = await request("match", { fields: { key: first.key, hit: second.key }, signal }).catch(() => ({}));
  if (!transform) return new DOMMatrix().scale(second.width / first.width, second.height / first.height);
  const [[a, c, e], [b, d, f], [g, h, i]] = transform;
  const last = (g * first.width + h * first.height) / 2 + i; // a homography is taken at the middle
  return new DOMMatrix([a, b, c, d, e, f].map((value) => value / last));
}

/** The whole pixels of a picture that lie in a window on the first one. */
function seenIn(picture, matrix, window) {
  const points = corners(window).map(([x, y]) => matrix.transformPoint({ x, y }));
  const span = (axis, length) => {
    const values = points.map((point) => point[axis]);
    return [Math.max(0, Math.floor(Math.min(...values))), Math.min(length, Math.ceil(Math.max(...values)))];
  };
  const [[left, right], [top, bottom]] = [span("x", picture.width), span("y", picture.height)];
  return right > left && bottom > top && [left, top, right - left, bottom - top];
}

function pane(picture, matrix) {
  const image = (href, [x, y, width, height]) => element("image", { href, x, y, width, height, preserveAspectRatio: "none" });
  const close = element("g");
  const content = [image(sized(picture, SIDE), [0, 0, picture.width, picture.height]), close, picture.box && outline(corners(picture.box), picture)];
  const node = element("svg", { class: "pane", role: "img", "aria-label": nameOf(picture), tabindex: 0 }, element("g", { transform: matrix.inverse() }, content));
  const show = (window, zoomed) => {
    const box = zoomed && seenIn(picture, matrix, window);
    node.setAttribute("viewBox", window.join(" "));
    node.style.aspectRatio = `${window[2]} / ${window[3]}`;
    close.replaceChildren(...(box ? [image(cropped(picture, box, SIDE), box)] : []));
  };
  return { node, show };
}

function magnifier({ width, height }, panes) {
  let [zoom, x, y] = [1, width / 2, height / 2];
  const level = element("output", { "aria-label": "Magnification" });
  const look = (...to) => {
    [zoom, x = x, y = y] = [Math.min(Math.max(to[0], 1), MOST_ZOOM), to[1], to[2]];
    const within = (middle, length) => Math.min(Math.max(middle, length / zoom / 2), length - length / zoom / 2);
    [x, y] = [within(x, width), within(y, height)];
    for (const { show } of panes) show([x - width / zoom / 2, y - height / zoom / 2, width / zoom, height / zoom], zoom > 1);
    level.textContent = `${zoom}×`;
  };
  for (const { node } of panes) {
    node.addEventListener("click", ({ clientX, clientY }) => {
      const point = new DOMPoint(clientX, clientY).matrixTransform(node.getScreenCTM().inverse());
      look(zoom > 1 ? zoom : 4, point.x, point.y);
    });
    node.addEventListener("keydown", (event) => {
      if (!ARROWS[event.key] || zoom === 1) return;
      event.preventDefault();
      look(zoom, x + (ARROWS[event.key][0] * width) / zoom / 2, y + (ARROWS[event.key][1] * height) / zoom / 2);
    });
  }
  look(1);
  return [action("Zoom out", () => look(zoom / 2)), level, action("Zoom in", () => look(zoom * 2))];
}

export async function compare(values, view) {
  const back = linkButton("← Groups", link("duplicates", { ...values, a: null, b: null }), { "data-back": true });
  const title = bar(back, element("h1", {}, "Compare"));
  const among = (group) => [values.a, values.b].map((key) => group.find((copy) => copy.key === Number(key)));
  const group = (await groupsOf(values, view)).groups.find((each) => among(each).every(Boolean));
  if (!group) return view.put("Compare", title, warning("These two are no longer a group on that page of the list."));
  const two = among(group);
  const panes = [pane(two[0], new DOMMatrix()), pane(two[1], await alignment(...two, view.signal))];
  const figures = two.map((copy, at) =>
    element("article", { class: "card" }, panes[at].node, caption(copy, view.folders.base), element("div", { class: "facts" }, copyFacts(copy, group))));
  const both = element("div", { class: "compared" }, figures);
  const others = group.filter((copy) => copy !== two[0]);
  const next = others[(others.indexOf(two[1]) + 1) % others.length];
  title.append(
    bar(magnifier(two[0], panes)),
    action("Swap sides", () => both.append(both.firstChild)),
    others.length > 1 ? linkButton("Next in the group", link("compare", { ...values, b: next.key }), { id: "next" }) : "",
  );
  view.put("Compare", title, hint("They are turned and scaled to lie alike. Choose a spot to magnify it in both."), both);
}
