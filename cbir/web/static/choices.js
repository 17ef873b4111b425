// Which copies to keep. The marks stay in this browser, and when a group's members change, only the ticks do.

import { element } from "./dom.js";

let name; // under which the marks of the list on screen are stored
let marks = {}; // for each group with marks of one's own, the keys that stay

/** Copies and bursts have separate marks. */
export function loadChoices(bursts) {
  name = bursts ? "cbir-kept-bursts" : "cbir-kept";
  marks = JSON.parse(localStorage.getItem(name) ?? "{}");
}

/** The marks that are on screen, as JSON. */
export const choices = () => JSON.stringify(marks);

export const forgetChoices = () => localStorage.removeItem(name);

// Another tab has changed the marks.
addEventListener("storage", ({ key }) => {
  if ((key ?? name) === name && document.querySelector(".keep")) dispatchEvent(new Event("retry"));
});

function keptOf(group) {
  const stays = (copy) => !copy.redundant || Object.values(marks).some((keys) => keys.includes(copy.key));
  return marks[group[0].group] ?? group.filter(stays).map(({ key }) => key);
}

export function keepBox(copy, group) {
  if (!copy.whole) return element("span", { class: "path" }, "Stays, as it is not a file of its own");
  const onchange = () => {
    const others = keptOf(group).filter((key) => key !== copy.key);
    box.setCustomValidity(box.checked || others.length ? "" : "Keep at least one of a group.");
    if (!box.reportValidity()) return (box.checked = true);
    marks[copy.group] = box.checked ? [...others, copy.key] : others;
    localStorage.setItem(name, choices());
  };
  const box = element("input", { type: "checkbox", checked: keptOf(group).includes(copy.key), "aria-label": `Keep ${copy.name}`, onchange });
  return element("label", { class: "choice keep" }, box, "Keep");
}
