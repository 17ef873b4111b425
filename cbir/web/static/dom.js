// Building the page. Text only ever becomes text nodes and attribute values, never markup.

const SVG_TAGS = new Set(["svg", "polygon", "rect", "line", "circle", "image", "g", "text"]);

export function element(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** Without the empty values, and with a list as a repeated name. */
export function parameters(values = {}) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "" && value !== false));
}

export function link(view, values) {
  const query = parameters(values).toString();
  return `#/${view}${query && "?"}${query}`;
}

/** Whether the hits lie below the query, as the style sheet has it. */
export const isNarrowScreen = () => matchMedia("(max-width: 46rem)").matches;

export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

export const badge = (text, kind = "") => element("span", { class: `badge ${kind}` }, text);

export const hint = (...text) => element("p", { class: "hint" }, text);

export const command = (text) => element("code", {}, text);

export const warning = (...text) => element("p", { class: "warning", role: "alert" }, text);

export const bar = (...content) => element("div", { class: "bar" }, content);

export const grid = (cards) => element("div", { class: "grid" }, cards);

export const linkButton = (text, href, attributes = {}) =>
  href
    ? element("a", { class: "button", href, ...attributes }, text)
    : element("button", { type: "button", disabled: true }, text);

/** A button whose work may fail, which is then said beside it. */
export function action(text, work, attributes = {}) {
  let said;
  const onclick = async ({ currentTarget: button }) => {
    if (button.ariaBusy) return;
    said?.remove();
    button.ariaBusy = true;
    try {
      await work(button);
    } catch (error) {
      button.parentElement?.append((said = warning(error.message)));
    }
    button.ariaBusy = null;
  };
  return element("button", { type: "button", onclick, ...attributes }, text);
}

export const onSubmit = (work) => (event) => (event.preventDefault(), work(event.target));

export const loading = (text) =>
  element("div", { class: "state", role: "status" }, element("span", { class: "spinner" }), element("span", {}, text));

export const notice = (title, ...text) =>
  element("div", { class: "state" }, element("h2", {}, title), element("p", {}, text));

/** The server puts commands in backticks. */
export const withCommands = (text) => text.split("`").map((piece, at) => (at % 2 ? command(piece) : piece));

export function failure(error) {
  const mayPass = ![404, 410, 413, 422].includes(error.status);
  const usual = mayPass ? action("Try again", () => dispatchEvent(new Event("retry"))) : history.length > 1 && action("Go back", () => history.back());
  return element("div", { class: "state" }, element("p", { role: "alert" }, withCommands(error.message)), error.onward ?? usual);
}

export const pageOf = (values) => Math.min(Math.max(1, Math.floor(Number(values.page)) || 1), 1e9);

/** After some have gone, a page may be past the end. It then goes to the last, and says so. */
export function leftForLastPage(page, total, size, linkTo) {
  const last = Math.max(1, Math.ceil(total / size));
  if (page > last) location.replace(linkTo(last));
  return page > last;
}

export function pager(page, total, size, linkTo) {
  const last = Math.ceil(total / size);
  const number = element("input", { type: "number", min: 1, max: last, required: true, value: page });
  const onsubmit = onSubmit(() => (location.hash = linkTo(number.value)));
  const jump = element("form", { onsubmit }, element("label", {}, "Page ", number), ` of ${last.toLocaleString("en")}`);
  const steps = [linkButton("Previous", page > 1 && linkTo(page - 1)), jump, linkButton("Next", page < last && linkTo(page + 1))];
  return last > 1 && element("nav", { class: "pager", "aria-label": "Pages" }, steps);
}
