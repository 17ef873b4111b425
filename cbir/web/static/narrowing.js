// Choosing a part of the collection by folder, date and metadata.

import { request } from "./api.js";
import { element, link, onSubmit, warning } from "./dom.js";

export const narrowingOf = ({ within, taken, where }) => ({ within, taken, where });

export const isNarrowed = ({ within, taken, where }) => Boolean(within || taken || where.length);

export const WIDENED = { within: null, taken: null, where: [], page: null, shown: null };

const MOMENT = "\\d{4}(-\\d\\d?){0,2}";
// Each way to give a period, with its form as the server takes it.
const PERIODS = { in: (first) => `${first}..${first}`, since: (first) => `${first}..`, until: (first) => `..${first}`, between: (first, last) => `${first}..${last}` };

const exists = (moment) => !Number.isNaN(Date.parse(moment)) && new Date(moment).toISOString().startsWith(moment);

/** The conditions that hold, each with a way to drop it, and a form for more. */
export function narrower(view, values, { info, folders }) {
  const to = (changes) => link(view, { ...values, page: null, shown: null, ...changes });
  const chip = (text, changes) =>
    element("a", { class: "chip", href: to(changes), "aria-label": `Drop the condition: ${text}` }, text, " ×");
  const [from = "", until = from] = values.taken?.split("..") ?? [];
  const period = from === until ? `in ${from}` : [from && `from ${from}`, until && `to ${until}`].filter(Boolean).join(" ");
  const chips = [
    values.within && chip(`In ${folders.above.at(-1)?.name ?? "the top folder"}`, { within: null }),
    values.taken && chip(`Taken ${period}`, { taken: null }),
    values.where.map((each) => chip(each.replace("=", ": "), { where: values.where.filter((other) => other !== each) })),
  ];
  const form = narrowingForm(values, [from, until], info, folders, to);
  const onclick = () => (opener.ariaExpanded = !(form.hidden = !form.hidden));
  const opener = element("button", { id: "narrow", type: "button", "aria-expanded": "false", onclick }, "Narrow");
  return element("div", { class: "narrower" }, opener, chips, form);
}

function narrowingForm(values, [from, until], info, { above, inside }, to) {
  const field = (text, input) => element("label", {}, element("span", {}, text), input);
  const option = (value, text, selected) => element("option", { value, selected }, text);
  const moment = (name, value, label) =>
    element("input", { name, value, pattern: MOMENT, placeholder: "as in 2019", title: "A year, month or day, as in 2019-06-30", "aria-label": label });
  const way = from === until ? "in" : !until ? "since" : !from ? "until" : "between";
  const second = field("and", moment("last", until, "Second date"));
  const onchange = ({ target }) => (second.hidden = target.value !== "between");
  second.hidden = way !== "between";
  const indented = ({ path, name }, depth) => option(path, `${"\u2003".repeat(depth)}${name}`, path === values.within);
  const places = [above.map(indented), inside.map((folder) => indented(folder, above.length))];
  const known = element("datalist", { id: "values" });
  const suggest = async () => {
    const answer = await request("metadata", { values: { name: form.elements.field.value } }).catch(() => ({ values: [] }));
    known.replaceChildren(...answer.values.map((value) => option(value)));
  };
  const apply = ({ elements: { within, period, first, last, field: name, value } }) => {
    const [start, end] = [first.value, second.hidden ? "" : last.value].map((text) => text.replace(/\b\d\b/g, "0$&"));
    const unreal = [start, end].find((each) => each && !exists(each));
    form.querySelector(".warning")?.remove();
    if (unreal) return form.append(warning(`The calendar has no ${unreal}.`));
    if (end && start.slice(0, end.length) > end) return form.append(warning("That period ends before it begins."));
    const where = value?.value ? [...new Set([...values.where, `${name.value}=${value.value}`])] : values.where;
    location.hash = to({ within: within.value, taken: (start || end) && PERIODS[period.value](start, end), where });
  };
  const form = element(
    "form",
    { hidden: true, "aria-label": "Narrowing", onsubmit: onSubmit(apply) },
    field("Folder", element("select", { name: "within" }, option("", "Everywhere"), places)),
    field("Taken", element("select", { name: "period", onchange }, Object.keys(PERIODS).map((name) => option(name, name, name === way)))),
    field("Year, month or day", moment("first", from || until)),
    second,
    info.metadata.length > 0 && [
      field("Metadata", element("select", { name: "field" }, info.metadata.map((name) => option(name, name)))),
      field("Value", element("input", { name: "value", list: "values", autocomplete: "off", onfocus: suggest })),
      known,
    ],
    element("button", { class: "primary" }, "Apply"),
  );
  return form;
}
