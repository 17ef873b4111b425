// Ticking hits and writing notes on them, for a report. They stay in this browser, with the query that they are for.

import { download } from "./api.js";
import { action, bar, counted, element, hint } from "./dom.js";
import { nameOf } from "./pictures.js";

export class Report {
  #onchange = () => {};

  /** A picture's `url` tells it from one that has the same key in another index. */
  constructor({ upload, leaf, seconds, region, q }, picture, { base }) {
    this.name = `cbir-report ${JSON.stringify([base, upload ?? picture?.url, leaf, seconds, region, q])}`;
  }

  get #stored() {
    return { ticked: [], notes: {}, note: "", ...JSON.parse(localStorage.getItem(this.name)) };
  }

  #store(changes) {
    localStorage.setItem(this.name, JSON.stringify({ ...this.#stored, ...changes }));
    this.#onchange();
  }

  /** A hit's tick, and its note while it is ticked. */
  tick(hit) {
    const { ticked, notes } = this.#stored;
    const oninput = () => this.#store({ notes: { ...this.#stored.notes, [hit.key]: note.value } });
    const note = element("textarea", { rows: 2, placeholder: "Your note", "aria-label": `Note on ${nameOf(hit)}`, oninput }, notes[hit.key]);
    const onchange = ({ target }) => this.#store({ ticked: [...this.#stored.ticked.filter((key) => key !== hit.key), ...(target.checked ? [hit.key] : [])] });
    const box = element("input", { type: "checkbox", checked: ticked.includes(hit.key), "aria-label": `In the report: ${nameOf(hit)}`, onchange });
    return element("div", { class: "tick" }, element("label", { class: "choice" }, box, "In the report"), note);
  }

  /** A button, and the form that it opens. */
  form(hits) {
    const save = action("", () => {
      const { ticked, notes, note } = this.#stored;
      const fields = { ...hits.fields, note, ticked: JSON.stringify(Object.fromEntries(ticked.map((key) => [key, notes[key] ?? ""]))) };
      return download("find/report", { values: { ...hits.values, rest: hits.rest.length }, fields });
    }, { class: "primary" });
    const untick = action("Untick all", () => {
      this.#store({ ticked: [] });
      for (const box of document.querySelectorAll(".tick input")) box.checked = false;
    });
    const oninput = ({ target }) => this.#store({ note: target.value });
    const form = element(
      "div",
      { class: "report", hidden: true },
      hint("One HTML file, with a crop of each hit, where it comes from, and your notes. Tick hits to choose among them."),
      element("label", {}, "Notes on the whole search", element("textarea", { rows: 3, oninput }, this.#stored.note)),
      bar(save, untick),
    );
    const opener = element("button", { id: "report", type: "button", "aria-expanded": "false", onclick: () => (opener.ariaExpanded = !(form.hidden = !form.hidden)) });
    this.#onchange = () => {
      const count = this.#stored.ticked.length;
      opener.textContent = count ? `Report (${count})` : "Report";
      save.textContent = `Save ${count ? counted(count, "ticked hit") : counted(hits.total, "hit")}`;
      [save.disabled, untick.hidden] = [!count && !hits.total, !count];
    };
    this.#onchange();
    return [opener, form];
  }
}
