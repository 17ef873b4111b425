// The tabs, the search box, and the three ways to bring a photo.

import { element, link, onSubmit, warning } from "./dom.js";
import { narrowingOf } from "./narrowing.js";
import { keepUpload } from "./uploads.js";

const [form, file, drop] = ["#words", "#file", "#drop"].map((selector) => document.querySelector(selector));
const PARENTS = { compare: "duplicates" };
let shown = { name: "library", values: {} };

export function showHeader(name, values) {
  shown = { name, values };
  for (const tab of document.querySelectorAll("[data-view]")) {
    tab.ariaCurrent = tab.dataset.view === (PARENTS[name] ?? name) ? "page" : null;
    tab.href = link(tab.dataset.view === "library" ? "" : tab.dataset.view, narrowingOf(values));
  }
  form.elements.q.value = values.key || values.upload ? "" : values.q ?? ""; // words beside a photo are shown with it
}

export const choosePhoto = () => file.click();

export const offerKeywords = (words) => form.querySelector("datalist").replaceChildren(...words.map((value) => element("option", { value })));

function searchForWords() {
  const q = form.elements.q.value.trim();
  location.hash = link(q ? "search" : "", { ...narrowingOf(shown.values), q });
}

async function searchFor(photo) {
  const [view, by] = shown.name === "identify" ? [shown.name, shown.values.by] : ["search"];
  try {
    if (photo) location.hash = link(view, { upload: await keepUpload(photo), by, ...narrowingOf(shown.values) });
  } catch (error) {
    document.querySelector("main").prepend(warning(`This browser could not keep the photo: ${error.message}`));
  }
}

form.addEventListener("submit", onSubmit(searchForWords));
document.querySelector("#pick").addEventListener("click", choosePhoto);
file.addEventListener("change", () => searchFor(file.files[0]).then(() => (file.value = "")));
addEventListener("paste", (event) => searchFor(event.clipboardData.files[0]));
addEventListener("dragover", (event) => {
  event.preventDefault();
  drop.hidden = !event.dataTransfer.types.includes("Files");
});
drop.addEventListener("dragleave", () => (drop.hidden = true));
addEventListener("drop", (event) => {
  event.preventDefault();
  drop.hidden = true;
  searchFor(event.dataTransfer.files[0]);
});
