// Which copies to keep. The marks stay in this browser, and when a group's members change, only the ticks do.

import { element } from "./dom.js";

const NAME = "cbir-kept";

/** As JSON: for each group with marks of one's own, the keys that stay. */
export const choices = () => localStorage.getItem(NAME) ?? "{}";

export const forgetChoices = () => localStorage.removeItem(NAME);

function keptOf(group) {
  const marks = JSON.parse(choices());
  const stays = (copy) => !copy.redundant || Object.values(marks).some((keys) => keys.includes(copy.key));
  return marks[group[0].group] ?? group.filter(stays).map(({ key }) => key);
}

export function keepBox(copy, group) {
  if (!copy.whole) return element("span", { class: "path" }, "Stays, as it is not a file of its own");
  const onchange = () => {
    const others = keptOf(group).filter((key) => key !== copy.key);
    box.setCustomValidity(box.checked || others.length ? "" : "Keep at least one of a group.");
    if (!box.reportValidity()) return (box.checked = true);
    const kept = box.checked ? [...others, copy.key] : others;
    localStorage.setItem(NAME, JSON.stringify({ ...JSON.parse(choices()), [copy.group]: kept }));
  };
  const box = element("input", { type: "checkbox", checked: keptOf(group).includes(copy.key), "aria-label": `Keep ${copy.name}`, onchange });
  return element("label", { class: "choice keep" }, box, "Keep");
}
