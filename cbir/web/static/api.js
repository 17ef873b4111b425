// Talking to the server.

import { element, loading, parameters } from "./dom.js";

export async function answered(path, { values, fields, signal }) {
  const body = fields && new FormData();
  for (const [name, value] of Object.entries(fields ?? {})) for (const each of [value ?? []].flat()) body.append(name, each);
  const options = { method: body ? "POST" : "GET", body, signal };
  const response = await fetch(`api/${path}?${parameters(values)}`, options).catch(() => {
    throw new Error("The server does not answer. Is cbir serve still running?");
  });
  if (response.ok) return response;
  const { detail = `the server answered with status ${response.status}` } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(`${detail[0].toUpperCase()}${detail.slice(1)}.`), { status: response.status });
}

/** `values` go into the address, and `fields` make it a form. */
export const request = async (path, options = {}) => (await answered(path, options)).json();

export async function download(path, options) {
  const response = await answered(path, options);
  const [, name] = response.headers.get("Content-Disposition").match(/"(.*)"/);
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Asks until the server's work in the background is done. */
export async function whenDone(title, path, values, { put, signal }) {
  const waiting = loading("");
  for (;;) {
    const answer = await request(path, { values, signal });
    if (answer.done) return answer;
    waiting.lastChild.textContent = `${answer.stage || "Starting"}… ${Math.floor(100 * answer.progress)}%`;
    if (!waiting.isConnected) put(title, element("h1", {}, title), waiting);
    await new Promise((resolve) => setTimeout(resolve, 300));
  }
}

/** The server answers the token with a cookie. */
export async function signIn(token) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(token.trim())}` };
  if (!(await fetch("./", { headers, cache: "no-store" })).ok) throw new Error("That is not this server's token.");
}
