// Reviewing groups of copies.

import { request } from "./api.js";
import { card } from "./collection.js";
import { badge, counted, element, link, loading, notice, pageOf, pager } from "./dom.js";

const SIZE = 20;

function copyCard(copy, place) {
  const size = `${copy.width} × ${copy.height} · ${Math.ceil(copy.bytes / 1000).toLocaleString("en")} KB`;
  return card(
    copy,
    element("span", { class: "path" }, copy.id),
    element("span", { class: "path" }, size),
    element("div", { class: "facts" }, copy.relation.map((change) => badge(change, place ? "" : "verified"))),
  );
}

export async function duplicates(values, put, signal) {
  const page = pageOf(values);
  const first = (page - 1) * SIZE;
  let answer;
  while (!(answer = await request(`duplicates?offset=${first}&limit=${SIZE}`, signal)).done) {
    put("Duplicates", loading(`Looking for copies… ${Math.floor(100 * answer.progress)}%`));
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
  if (!answer.total) return put("Duplicates", notice("No duplicates", "No image is a copy of another."));
  put(
    "Duplicates",
    element("h1", {}, `${counted(answer.total, "group")} of copies`),
    element("p", { class: "hint" }, "The least cropped, largest copy comes first. Nothing here deletes a file."),
    ...answer.groups.map((group, at) =>
      element(
        "section",
        { class: "group" },
        element("h2", {}, `Group ${first + at + 1}`),
        element("div", { class: "grid" }, group.map(copyCard)),
      ),
    ),
    pager(page, answer.total, SIZE, (to) => link("duplicates", { page: to })),
  );
}
