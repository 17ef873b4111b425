// The collection grouped by thing, place or subject, and all the pictures of one group.

import { download, whenDone } from "./api.js";
import { action, bar, command, counted, element, grid, hint, leftForLastPage, link, linkButton, notice, pageOf, pager } from "./dom.js";
import { narrower, narrowingOf } from "./narrowing.js";
import { caption, card, framed } from "./pictures.js";

const [GROUPS, MEMBERS] = [48, 60];

async function oneGroup(values, view) {
  const [page, number] = [pageOf(values), pageOf({ page: values.group })];
  const asked = { ...narrowingOf(values), offset: number - 1, limit: 1, first_member: (page - 1) * MEMBERS, members: MEMBERS };
  const [{ total, members } = { total: 0, members: [] }] = (await whenDone("Groups", "groups", asked, view)).groups;
  const linkTo = (to) => link("groups", { ...values, page: to });
  if (leftForLastPage(page, total, MEMBERS, linkTo)) return;
  const list = link("groups", { ...values, group: null, page: number > GROUPS && Math.ceil(number / GROUPS) });
  view.put(
    `Group ${number}`,
    bar(linkButton("← Groups", list, { "data-back": true }), element("h1", {}, `Group ${number}: ${counted(total, "image")}`)),
    hint(total ? "The most typical comes first. Choose one to search with it, which may find more." : "There is no longer a group with this number."),
    grid(members.map((picture) => card(picture, { href: link("search", { key: picture.key }), base: view.folders.base }))),
    pager(page, total, MEMBERS, linkTo),
  );
}

export async function groups(values, view) {
  if (values.group) return oneGroup(values, view);
  const first = (pageOf(values) - 1) * GROUPS;
  const answer = await whenDone("Groups", "groups", { ...narrowingOf(values), offset: first, limit: GROUPS }, view);
  const linkTo = (to) => link("groups", { ...values, page: to });
  if (leftForLastPage(pageOf(values), answer.total, GROUPS, linkTo)) return;
  const cover = ({ total, members }, at) => {
    const [number, title] = [first + at + 1, `Group ${first + at + 1}: ${counted(total, "image")}`];
    const frames = members.map((picture) => framed(picture, picture.thumbnail));
    const href = link("groups", { ...values, page: null, group: number });
    const opener = element("a", { class: "cover", href, id: `group-${number}`, "aria-label": title }, frames);
    return element("article", { class: "card" }, opener, caption({ name: title, folder: members[0]?.folder ?? "" }, view.folders.base));
  };
  const save = action("Save as CSV", () => download("groups/export", { values: narrowingOf(values) }));
  view.put(
    "Groups",
    bar(element("h1", {}, answer.total ? counted(answer.total, "group") : "Groups"), answer.total > 0 && save),
    answer.total > 0 && hint("The pictures of one thing, place or subject, the largest group first. A picture that is like no other is left out."),
    !view.info.semantic && hint("To group pets and toys across poses too, run ", command("cbir index --semantic"), "."),
    narrower("groups", values, view),
    !answer.total && notice("No groups", "No two pictures show the same thing."),
    grid(answer.groups.map(cover)),
    pager(pageOf(values), answer.total, GROUPS, linkTo),
  );
}
