// Routing. All of a view's state is in its address; its scroll position and focus come back when one returns to it.

import { request, signIn } from "./api.js";
import { compare } from "./compare.js";
import { command, element, failure, link, linkButton, loading, onSubmit, warning } from "./dom.js";
import { duplicates } from "./duplicates.js";
import { groups } from "./groups.js";
import { offerKeywords, showHeader } from "./header.js";
import { identify } from "./identify.js";
import { library } from "./library.js";
import { mark } from "./marks.js";
import { match } from "./match.js";
import { motifs } from "./motifs.js";
import { narrowingOf, WIDENED } from "./narrowing.js";
import { search } from "./search.js";

const VIEWS = { library, search, match, mark, groups, duplicates, compare, motifs, identify };
const main = document.querySelector("main");
const left = new Map(); // by address
let current = new AbortController();
let goingBack = false;

function tokenForm() {
  const token = element("input", { type: "password", required: true, autocomplete: "current-password" });
  const send = (form) => {
    form.querySelector(".warning")?.remove();
    signIn(token.value).then(show, (error) => form.append(warning(error.message)));
  };
  return element(
    "form",
    { class: "state", onsubmit: onSubmit(send) },
    element("h1", {}, "This library needs a token"),
    element("p", {}, "It is at the end of the address that ", command("cbir serve"), " printed."),
    element("label", {}, "Token ", token),
    element("button", { class: "primary" }, "Open"),
  );
}

async function show() {
  current.abort();
  const { signal } = (current = new AbortController());
  const [path, query] = location.hash.slice(2).split("?");
  const name = Object.hasOwn(VIEWS, path) ? path : "library";
  const given = new URLSearchParams(query);
  const values = { ...Object.fromEntries(given), where: given.getAll("where"), like: given.getAll("like"), unlike: given.getAll("unlike") };
  const returning = goingBack || history.state != null; // only an entry that has been shown has a state
  const { scroll = 0, focused = document.activeElement?.id } = (returning && left.get(location.hash)) || {};
  goingBack = false;
  history.replaceState({}, "");
  showHeader(name, values);

  const refocus = () => {
    const lost = document.activeElement === document.body || document.activeElement === main;
    if (lost) (document.getElementById(focused) ?? main).focus({ preventScroll: true });
  };
  const replace = (title, ...nodes) => {
    if (signal.aborted) return;
    document.title = `${title} · cbir`;
    main.replaceChildren(...nodes.flat().filter(Boolean));
    refocus();
  };
  const slow = setTimeout(() => replace("Loading", loading("Loading…")), 300);
  const put = (...content) => (clearTimeout(slow), replace(...content), signal.aborted || scrollTo(0, 0));
  const amend = (changes) => signal.aborted || history.replaceState({}, "", link(path, Object.assign(values, changes)));
  const advance = (changes) => history.pushState({}, "", link(path, Object.assign(values, changes))); // Back undoes it
  try {
    const [info, folders, { words }] = await Promise.all([
      request("info", { signal }),
      request("folders", { values: narrowingOf(values), signal }).catch((error) => {
        throw Object.assign(error, error.status === 422 && { onward: linkButton("Drop the conditions", link(path, { ...values, ...WIDENED })) });
      }),
      request("words", { signal }),
    ]);
    offerKeywords(words);
    await VIEWS[name](values, { put, amend, advance, signal, returning, info, folders, words });
    if (signal.aborted) return;
    if (scroll) scrollTo(0, scroll);
    refocus();
  } catch (error) {
    if (error.status === 401) put("Token", tokenForm());
    else put("Error", element("h1", {}, "That did not work"), failure(error));
  }
}

history.scrollRestoration = "manual";
addEventListener("click", ({ target }) => (goingBack = Boolean(target.closest("[data-back]"))));
addEventListener("hashchange", (event) => {
  left.set(new URL(event.oldURL).hash, { scroll: scrollY, focused: document.activeElement?.id });
  show();
});
addEventListener("retry", () => (history.replaceState(null, ""), show()));
show();
