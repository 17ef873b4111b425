// Two of a group of duplicates, in the viewer.

import { request } from "./api.js";
import { bar, element, link, linkButton, warning } from "./dom.js";
import { copyFacts, groupsOf } from "./duplicates.js";
import { caption } from "./pictures.js";
import { corners, fitted, homography, wholeOf } from "./transforms.js";
import { viewer } from "./viewer.js";

/** From the second one's pixels to the first's. */
async function alignment(first, second, signal) {
  const { outline } = await request("match", { fields: { key: first.key, hit: second.key }, signal }).catch(() => ({}));
  return outline ? homography(outline, corners(wholeOf(first))) : fitted(wholeOf(second), wholeOf(first));
}

export async function compare(values, view) {
  const back = linkButton(values.bursts ? "← Bursts" : "← Duplicates", link("duplicates", { ...values, a: null, b: null }), { "data-back": true });
  const title = [back, element("h1", {}, "Compare")];
  const among = (group) => [values.a, values.b].map((key) => group.find((copy) => copy.key === Number(key)));
  const group = (await groupsOf(values, view)).groups.find((each) => among(each).every(Boolean));
  if (!group) return view.put("Compare", bar(title), warning("These two are no longer a group on that page of the list."));
  const two = among(group);
  const sides = two.map((copy, at) => ({ picture: copy, label: "AB"[at], outlines: copy.box ? [corners(copy.box)] : [] }));
  const about = ({ picture, label }) =>
    element("article", { class: "card" }, caption({ ...picture, name: `${label}: ${picture.name}` }, view.folders.base), element("div", { class: "facts" }, copyFacts(picture, group)));
  const others = group.filter((copy) => copy !== two[0]);
  const next = others[(others.indexOf(two[1]) + 1) % others.length];
  view.put(
    "Compare",
    bar(title, others.length > 1 && linkButton("Next in the group", link("compare", { ...values, b: next.key }), { id: "next" })),
    viewer(...sides, await alignment(...two, view.signal)),
    element("div", { class: "compared" }, sides.map(about)),
  );
}
