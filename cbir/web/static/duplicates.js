// Reviewing groups of copies.

import { request } from "./api.js";
import { badge, caption, counted, element, framed, link, loading, notice, outline, pageOf, pager } from "./dom.js";

const SIZE = 20;

const weight = (bytes) =>
  bytes < 1e6 ? `${Math.ceil(bytes / 1000)} KB` : `${(bytes / 1e6).toLocaleString("en", { maximumFractionDigits: 1 })} MB`;

const corners = ([x, y, width, height]) => [[x, y], [x + width, y], [x + width, y + height], [x, y + height]];

function copyCard(copy, place) {
  const isPart = copy.page != null || copy.seconds != null;
  const facts = [`${copy.width} × ${copy.height}`, !isPart && weight(copy.bytes), copy.redundant && "redundant"];
  return element(
    "a",
    { class: "card", href: link("search", { key: copy.key }) },
    framed(copy, 400, copy.box && outline(corners(copy.box))),
    caption(copy),
    element("span", { class: "path" }, copy.id),
    element("span", { class: "path" }, facts.filter(Boolean).join(" · ")),
    element("div", { class: "facts" }, copy.relation.map((change) => badge(change, place ? "" : "verified"))),
    copy.reason && element("span", { class: "path" }, copy.reason),
  );
}

export async function duplicates(values, put, signal) {
  const page = pageOf(values);
  const first = (page - 1) * SIZE;
  const bursts = Boolean(values.bursts);
  let answer;
  while (!(answer = await request(`duplicates?offset=${first}&limit=${SIZE}&bursts=${bursts}`, signal)).done) {
    put("Duplicates", loading(`Comparing… ${Math.floor(100 * answer.progress)}%`));
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
  const other = element("a", { href: link("duplicates", { bursts: bursts ? null : 1 }) }, bursts ? "Show copies" : "Show bursts");
  if (!answer.total) {
    const none = bursts ? ["No bursts", "No two are exposures of one view."] : ["No duplicates", "No image is a copy of another."];
    const [title, text] = answer.notice ? ["Not everything was compared", `${answer.notice}.`] : none;
    return put("Duplicates", notice(title, text, " ", other));
  }
  const hint = bursts
    ? "These are not copies. The sharpest comes first."
    : `The one to keep comes first. The redundant files take ${weight(answer.freed)}. Nothing here deletes a file.`;
  put(
    "Duplicates",
    element("h1", {}, bursts ? counted(answer.total, "burst") : `${counted(answer.total, "group")} of copies`),
    element("p", { class: "hint" }, `${hint} `, other),
    ...(answer.notice ? [element("p", { role: "alert" }, answer.notice)] : []),
    ...answer.groups.map((group, at) =>
      element(
        "section",
        { class: "group" },
        element("h2", {}, `Group ${first + at + 1}`),
        element("div", { class: "grid" }, group.map(copyCard)),
      ),
    ),
    pager(page, answer.total, SIZE, (to) => link("duplicates", { page: to, bursts: values.bursts })),
  );
}
