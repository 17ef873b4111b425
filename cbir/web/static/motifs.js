// The gallery of what recurs, and all the places of one motif.

import { download, whenDone } from "./api.js";
import { action, bar, counted, element, grid, hint, leftForLastPage, link, linkButton, notice, pageOf, pager } from "./dom.js";
import { narrower, narrowingOf } from "./narrowing.js";
import { card, cropped, framed } from "./pictures.js";

const [MOTIFS, PLACES] = [12, 60];
const CHOOSE = "Choose one to search for it, which may find fainter prints too.";

const askedOf = (values) => ({ ...narrowingOf(values), min_images: values.twice && 2 });

function placeCard(place, base) {
  const href = link("search", { key: place.key, region: place.box.join() });
  return card(place, { href, id: [place.key, ...place.box].join("-"), base, frame: framed(place, cropped(place, place.box, 320)) });
}

async function oneMotif(values, view) {
  const [page, number] = [pageOf(values), pageOf({ page: values.motif })];
  const asked = { ...askedOf(values), offset: number - 1, limit: 1, first_place: (page - 1) * PLACES, places: PLACES };
  const [{ total, places } = { total: 0, places: [] }] = (await whenDone("Motifs", "motifs", asked, view)).motifs;
  const linkTo = (to) => link("motifs", { ...values, page: to });
  if (leftForLastPage(page, total, PLACES, linkTo)) return;
  const list = link("motifs", { ...values, motif: null, page: number > MOTIFS && Math.ceil(number / MOTIFS) });
  view.put(
    `Motif ${number}`,
    bar(linkButton("← Motifs", list, { "data-back": true }), element("h1", {}, `Motif ${number}: ${counted(total, "place")}`)),
    hint(total ? CHOOSE : "There is no longer a motif with this number."),
    grid(places.map((place) => placeCard(place, view.folders.base))),
    pager(page, total, PLACES, linkTo),
  );
}

export async function motifs(values, view) {
  if (values.motif) return oneMotif(values, view);
  const first = (pageOf(values) - 1) * MOTIFS;
  const answer = await whenDone("Motifs", "motifs", { ...askedOf(values), offset: first, limit: MOTIFS }, view);
  const linkTo = (to) => link("motifs", { ...values, page: to });
  if (leftForLastPage(pageOf(values), answer.total, MOTIFS, linkTo)) return;
  const section = ({ total, places }, at) => {
    const all = element("a", { id: `motif-${first + at + 1}`, href: link("motifs", { ...values, page: null, motif: first + at + 1 }) }, counted(total, "place"));
    const cards = places.map((place) => placeCard(place, view.folders.base));
    return element("section", { class: "group motif" }, element("h2", {}, `Motif ${first + at + 1}: `, all), grid(cards));
  };
  const save = action("Save as CSV", () => download("motifs/export", { values: askedOf(values) }));
  const onchange = ({ target }) => (location.hash = link("motifs", { ...values, page: null, twice: target.checked }));
  const twice = element("label", { class: "choice" }, element("input", { id: "twice", type: "checkbox", checked: Boolean(values.twice), onchange }), "Also what is printed only twice");
  const often = `${values.twice ? "two" : "three"} images or more`;
  view.put(
    "Motifs",
    bar(element("h1", {}, answer.total ? counted(answer.total, "motif") : "Motifs"), answer.total > 0 && save, twice),
    answer.total > 0 && hint(`What recurs in ${often}, the most frequent first. `, CHOOSE),
    narrower("motifs", values, view),
    !answer.total && notice("No motifs", `No letterhead, stamp or logo recurs in ${often}.`),
    answer.motifs.map(section),
    pager(pageOf(values), answer.total, MOTIFS, linkTo),
  );
}
