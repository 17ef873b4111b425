// Reviewing groups of copies, and bursts.

import { download, request, whenDone } from "./api.js";
import { choices, forgetChoices, keepBox, loadChoices } from "./choices.js";
import { action, badge, bar, counted, element, grid, hint, leftForLastPage, link, linkButton, notice, pageOf, pager, warning, withCommands } from "./dom.js";
import { isNarrowed, narrower, narrowingOf, WIDENED } from "./narrowing.js";
import { card, framed, outline } from "./pictures.js";
import { corners } from "./transforms.js";

const SIZE = 20;
const versions = new Map(); // of each list, when it was last shown

const weight = (bytes) =>
  bytes < 1e6 ? `${Math.ceil(bytes / 1000)} KB` : `${(bytes / 1e6).toLocaleString("en", { maximumFractionDigits: 1 })} MB`;

export function copyFacts(copy, group) {
  const size = [`${copy.width} × ${copy.height}`, copy.whole && weight(copy.bytes)].filter(Boolean).join(" · ");
  return [
    element("span", { class: "path" }, size),
    copy.relation.map((change) => badge(change, copy === group[0] ? "sure" : "")),
    copy.reason && element("span", { class: "path" }, copy.reason),
    keepBox(copy, group),
  ];
}

/** The page of groups that a link names. */
export async function groupsOf(values, view) {
  const asked = { ...narrowingOf(values), bursts: Boolean(values.bursts), offset: (pageOf(values) - 1) * SIZE, limit: SIZE };
  const answer = await whenDone(values.bursts ? "Bursts" : "Duplicates", "duplicates", asked, view);
  if (!view.signal.aborted) loadChoices(values.bursts);
  return answer;
}

function groupSection(group, number, values, base) {
  const compared = (copy) => link("compare", { ...values, a: group[0].key, b: (copy === group[0] ? group[1] : copy).key });
  const copyCard = (copy) => {
    const frame = framed(copy, copy.thumbnail, copy.box && outline(corners(copy.box), copy));
    return card(copy, { href: compared(copy), frame, base }, copyFacts(copy, group));
  };
  const title = element("h2", {}, `${values.bursts ? "Burst" : "Group"} ${number}`);
  return element("section", { class: "group" }, title, grid(group.map(copyCard)));
}

/** A sentence on the space that the unkept files take. It follows each change of a mark within `list`. */
function freedLine(values, list, signal) {
  const line = element("span", { class: "freed", role: "status" });
  const count = async () => {
    const [asked, kept] = [{ ...narrowingOf(values), bursts: Boolean(values.bursts) }, choices()];
    const { files, freed } = await request("duplicates/freed", { values: asked, fields: { kept }, signal }).catch(() => ({}));
    if (kept === choices()) line.textContent = files ? `Deleting the ${counted(files, "unkept file")} would free ${weight(freed)}.` : files === 0 ? "Every file is kept." : "";
  };
  list.addEventListener("change", count);
  count();
  return line;
}

const showAgain = () => dispatchEvent(new Event("retry"));

function exports(values, version) {
  const asked = { ...narrowingOf(values), bursts: Boolean(values.bursts) };
  const save = (kind) => (button) =>
    download("duplicates/export", { values: asked, fields: { kind, kept: choices(), version } }).catch((error) => {
      if (error.status === 409) button.parentElement.replaceChildren(action("Show the new list", showAgain), warning(error.message));
      else throw error;
    });
  return bar(
    action("Save as CSV", save("csv")),
    action("Save the unkept files' paths", save("print0"), { title: "Each is followed by a zero byte, for xargs -0" }),
    action("Undo my marks", () => (forgetChoices(), showAgain()), { title: `All those under ${values.bursts ? "Bursts" : "Copies"}, in every folder` }),
  );
}

export async function duplicates(values, view) {
  const [page, answer, { bursts }] = [pageOf(values), await groupsOf(values, view), values];
  const linkTo = (to) => link("duplicates", { ...values, page: to });
  if (leftForLastPage(page, answer.total, SIZE, linkTo)) return;
  const tab = (text, on) =>
    linkButton(text, link("duplicates", { ...values, page: null, bursts: on }), { id: text, "aria-current": on === Boolean(bursts) && "true" });
  const none = bursts ? ["No bursts", "No two images are exposures of one view."] : ["No duplicates", "No image is a copy of another."];
  const narrowed = isNarrowed(values);
  const everywhere = element("a", { href: link("duplicates", { ...values, ...WIDENED }) }, "Compare the whole library");
  const list = JSON.stringify([narrowingOf(values), Boolean(bursts)]);
  const changed = answer.total > SIZE && (versions.get(list) ?? answer.version) !== answer.version;
  versions.set(list, answer.version);
  const empty = answer.notice
    ? notice("None so far", "Not every image could be compared.")
    : narrowed
      ? notice("None among these images", "They may still have copies elsewhere.")
      : notice(...none);
  const about = bursts ? "These are separate exposures, not copies. The sharpest comes first." : "The best comes first.";
  const sections = element("div", {}, answer.groups.map((group, at) => groupSection(group, (page - 1) * SIZE + at + 1, values, view.folders.base)));
  const title = bursts ? counted(answer.total, "burst") : `${counted(answer.total, "group")} of copies`;
  view.put(
    bursts ? "Bursts" : "Duplicates",
    bar(element("h1", {}, answer.total ? title : bursts ? "Bursts" : "Duplicates"), bar(tab("Copies", false), tab("Bursts", true))),
    answer.total > 0 && hint(about, " Open one to compare it closely. Nothing here deletes a file. ", freedLine(values, sections, view.signal)),
    narrower("duplicates", values, view),
    answer.notice && warning(withCommands(answer.notice), "."),
    narrowed && hint("These images were compared only with each other. ", everywhere),
    changed && warning("The groups have changed. Look again at the pages that you have been through."),
    answer.total ? exports(values, answer.version) : empty,
    sections,
    pager(page, answer.total, SIZE, linkTo),
  );
}
