// The paged grid of all images.

import { request } from "./api.js";
import { caption, counted, element, framed, link, notice, pageOf, pager } from "./dom.js";

const SIZE = 60;

export const card = (picture, ...more) =>
  element("a", { class: "card", href: link("search", { key: picture.key }) }, framed(picture, 400), caption(picture), more);

export async function collection(values, put, signal) {
  const page = pageOf(values);
  const { total, images } = await request(`images?offset=${(page - 1) * SIZE}&limit=${SIZE}`, signal);
  if (!total) {
    const command = element("code", {}, "cbir index FOLDER");
    return put("Collection", notice("No images yet", "Add some with ", command, ", then reload this page."));
  }
  put(
    "Collection",
    element("h1", {}, counted(total, "image")),
    element("p", { class: "hint" }, "Choose one to search with it, or drop or paste a photo anywhere on this page."),
    element("div", { class: "grid" }, images.map((picture) => card(picture))),
    pager(page, total, SIZE, (to) => link("", { page: to })),
  );
}
