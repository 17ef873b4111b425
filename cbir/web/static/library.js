// The paged grid of all images, with their folders.

import { request } from "./api.js";
import { command, counted, element, grid, hint, leftForLastPage, link, notice, pageOf, pager, warning } from "./dom.js";
import { isNarrowed, narrower, narrowingOf } from "./narrowing.js";
import { card } from "./pictures.js";

const SIZE = 60;
const FOLDERS_SHOWN = 18;

function folderView(values, { above, inside }) {
  const to = (within) => link("", { ...values, within, page: null });
  const crumbs = [{ name: "Library" }, ...above].slice(0, -1).map(({ path, name }) => element("a", { href: to(path) }, name));
  const list = (some) =>
    element("div", { class: "folders" }, some.map(({ path, name, images }) =>
      element("a", { href: to(path) }, name, " ", element("small", {}, images.toLocaleString("en")))));
  inside = inside.filter(({ images }) => images);
  const more = inside.slice(FOLDERS_SHOWN);
  return [
    crumbs.length > 0 && element("nav", { class: "crumbs", "aria-label": "Folders above" }, crumbs),
    inside.length > 0 &&
      element(
        "nav",
        { "aria-label": "Folders" },
        list(inside.slice(0, FOLDERS_SHOWN)),
        more.length > 0 && element("details", {}, element("summary", {}, counted(more.length, "more folder")), list(more)),
      ),
  ];
}

export async function library(values, view) {
  const { put, signal, info, folders } = view;
  const page = pageOf(values);
  const asked = { ...narrowingOf(values), offset: (page - 1) * SIZE, limit: SIZE, inline: true };
  const { total, images } = await request("images", { values: asked, signal });
  const linkTo = (to) => link("", { ...values, page: to });
  if (leftForLastPage(page, total, SIZE, linkTo)) return;
  const title = folders.above.at(-1)?.name ?? "Library";
  if (!info.images) {
    return put(title, element("h1", {}, title), notice("No images yet", "Add some with ", command("cbir index FOLDER"), ", then reload this page."));
  }
  const [crumbs, inside] = folderView(values, folders);
  const missing = images.some((picture) => picture.missing);
  put(
    title,
    crumbs,
    element("h1", {}, title),
    total > 0 && hint(`${counted(total, "image")}. Choose one to search with it`, element("span", { class: "by-mouse" }, ", or drop or paste a photo anywhere on this page"), "."),
    narrower("", values, view),
    inside,
    missing && warning("Some files are out of reach. Plug their drive in, or run ", command("cbir index"), " if they have moved or gone."),
    !total && isNarrowed(values) && notice("No images", "None meets these conditions."),
    grid(images.map((picture) => card(picture, { href: link("search", { key: picture.key }), base: folders.base }))),
    pager(page, total, SIZE, linkTo),
  );
}
