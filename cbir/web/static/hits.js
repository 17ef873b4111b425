// A search's hits, loaded a part at a time. The last list is kept, so that a match and the way back agree with it.

import { download, request } from "./api.js";
import { badge, link } from "./dom.js";
import { narrowingOf } from "./narrowing.js";

export const STEP = 48;
const AT_ONCE = 500;
let last = {};

class Hits {
  best = []; // the sure ones, then the likely ones
  rest = [];

  constructor(values, query) {
    this.byImage = Boolean(values.key || values.upload);
    this.values = narrowingOf(values);
    this.fields = { ...query, region: values.region, q: values.q, copies: values.copies };
  }

  get total() {
    return this.sure + this.likely;
  }

  /** Until it has `count` of the best or of the rest, or all that there are. */
  async load(count, rest, signal) {
    const hits = rest ? this.rest : this.best;
    while (hits.length < count && !(rest ? this.exhausted : hits.length >= this.total)) {
      const limit = Math.min(count - hits.length, AT_ONCE);
      const values = { ...this.values, offset: hits.length, limit, rest };
      const { hits: more, ...about } = await request("find", { values, fields: this.fields, signal });
      hits.push(...more);
      Object.assign(this, about, rest && { exhausted: more.length < limit });
      if (more.length < limit) break;
    }
  }

  save = () => download("find/export", this);

  badges(hit) {
    const at = this.best.indexOf(hit);
    const sure = this.fields.copies ? "Copy" : this.byImage ? "Verified" : "Tagged";
    const other = this.fields.copies ? (hit.verified ? "Same thing, not a copy" : "Not a copy") : "Unlikely";
    return [
      at < 0 ? badge(other) : at < this.sure ? badge(sure, "sure") : badge("Likely", "likely"),
      hit.mirrored && badge("Mirrored", "warm"),
      hit.outlines.length > 1 && badge(`${hit.outlines.length} places`),
    ];
  }
}

/** With as many as the link says were shown. */
export async function hitsOf(values, query, { signal, returning }) {
  const id = link("", { ...values, shown: null, rest: null, hit: null });
  if (!returning || last.id !== id) last = { id, hits: new Hits(values, query) };
  const { hits } = last;
  await hits.load(Math.max(Number(values.shown) || 0, STEP), false, signal);
  await hits.load(Number(values.rest) || 0, true, signal);
  return hits;
}
