// Hits that are marked right or wrong. The address has them as `like` and `unlike`: each a key, or KEY@X,Y,W,H.

import { boxOf, boxPicker } from "./boxes.js";
import { action, bar, element, hint, link, linkButton } from "./dom.js";
import { cropped, framed, nameOf } from "./pictures.js";
import { pictureOf } from "./query.js";
import { boxAround, wholeOf } from "./transforms.js";

const NAMES = { like: "Right", unlike: "Wrong" };

export const UNMARKED = { like: [], unlike: [] };

export const marksOf = (values) =>
  Object.keys(NAMES).flatMap((kind) => values[kind].map((text) => ({ kind, key: Number(text.split("@")[0]), region: text.split("@")[1] })));

const markOn = (key, values) => marksOf(values).find((mark) => mark.key === key);

/** The changes to an address that give one picture this mark and no other. Without a `kind`, it has none. */
function marked(values, { key, kind, region }) {
  const marks = [...marksOf(values).filter((mark) => mark.key !== key), { key, kind, region }];
  const texts = (name) => marks.filter((mark) => mark.kind === name).map(({ key, region }) => (region ? `${key}@${region}` : `${key}`));
  return { like: texts("like"), unlike: texts("unlike") };
}

/** `steer` takes the changes to the address. Pressing a button again takes its mark away. */
export function markButtons(hit, values, steer) {
  const outlined = values.region && hit.verified ? boxAround(hit.matched[0], wholeOf(hit))?.join() : null; // a box's hit is only that part
  const show = () => buttons.forEach((button) => (button.ariaPressed = markOn(hit.key, values)?.kind === button.value));
  const buttons = Object.entries(NAMES).map(([kind, name]) => {
    const onclick = () => {
      const before = markOn(hit.key, values);
      steer(marked(values, { key: hit.key, kind: before?.kind !== kind && kind, region: before ? before.region : outlined }));
      show();
    };
    return element("button", { id: `${kind}-${hit.key}`, class: kind, type: "button", value: kind, "aria-label": `${name}: ${nameOf(hit)}`, onclick }, name);
  });
  show();
  return element("div", { class: "marking" }, buttons);
}

/** The marked pictures, each with a way to box it or to drop its mark. */
export function markList(values, steer, signal) {
  const item = ({ key, kind, region }) => {
    const shown = element("a", { href: link("mark", { ...values, hit: key }), title: "Box the part that counts", "aria-label": `Box the mark on picture ${key}` });
    pictureOf(key, signal).then(
      (picture) => shown.append(framed(picture, region ? cropped(picture, boxOf(region, picture), 160) : picture.thumbnail)),
      () => shown.replaceWith(element("span", { class: "unshown" }, "Gone")),
    );
    const drop = action(`${NAMES[kind]} ×`, () => steer(marked(values, { key })), { class: "small", "aria-label": `Drop the mark: ${NAMES[kind]}` });
    return element("li", { class: kind }, shown, drop);
  };
  const marks = marksOf(values);
  const clear = element("li", {}, action("Clear the marks", () => steer(UNMARKED), { class: "small" }), hint("Choose one to box the part that counts."));
  return marks.length > 0 && element("ul", { class: "marks", "aria-label": "Marks" }, marks.map(item), clear);
}

/** The view in which a part of a hit is marked. */
export async function mark(values, { put, signal }) {
  const picture = await pictureOf(values.hit, signal);
  let region = markOn(picture.key, values)?.region;
  const search = (changes) => link("search", { ...values, hit: null, ...changes });
  const button = (kind, text) =>
    action(text, () => (location.hash = search({ ...marked(values, { key: picture.key, kind, region }), shown: null, rest: null })), { class: "primary" });
  put(
    nameOf(picture),
    bar(linkButton("← Hits", search({}), { "data-back": true }), element("h1", {}, nameOf(picture))),
    hint("Box the part that counts, and say whether it is what you are looking for."),
    bar(button("like", "This is right"), button("unlike", "This is wrong")),
    element("div", { class: "marked" }, boxPicker(picture, region, "Use", (chosen) => (region = chosen))),
  );
}
