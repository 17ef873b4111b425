// A search's hits, loaded a part at a time. The last list is kept, so that a match and the way back agree with it.

import { download, request } from "./api.js";
import { badge, link } from "./dom.js";
import { narrowingOf } from "./narrowing.js";

export const STEP = 48;
const AT_ONCE = 500;
let last = {};

class Hits {
  best = []; // the sure ones, of which the last are there for their names, and then the likely ones
  rest = []; // any that match the picture but not the words, and then the nearest others

  constructor(values, query) {
    const { key, upload, region, q, copies, like, unlike } = values;
    this.byImage = Boolean(key || upload || like.length);
    this.values = narrowingOf(values);
    this.fields = { ...query, region, q, copies, like, unlike };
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

  tierOf(hit) {
    const [best, rest] = [this.best.indexOf(hit), this.rest.indexOf(hit)];
    if (best < 0) return rest >= 0 && rest < this.picture_only ? "picture" : "other";
    return best >= this.sure ? "likely" : best >= this.sure - this.named ? "named" : "sure";
  }

  isQuery = (hit) => hit.key === Number(this.fields.key);

  /** An example matches itself, which proves nothing. */
  isExample = (hit) => this.fields.like.some((mark) => parseInt(mark) === hit.key);

  canMark = (hit) => !(this.fields.copies || hit.missing || this.isQuery(hit) || this.tierOf(hit) === "named");

  badges(hit) {
    const { copies } = this.fields;
    const verdicts = {
      sure: badge(copies ? "Copy" : this.byImage ? "Verified" : "Tagged", "sure"),
      named: badge("By name", "sure"),
      likely: badge("Likely", "likely"),
      picture: badge("Verified, but not the words", "likely"),
      other: badge(copies ? (hit.verified ? "Same thing, not a copy" : "Not a copy") : hit.verified ? "Verified" : "Unlikely"),
    };
    return [
      this.isQuery(hit) ? badge("This picture") : this.isExample(hit) ? badge("Marked right", "sure") : verdicts[this.tierOf(hit)],
      hit.mirrored && badge("Mirrored", "warm"),
      hit.outlines.length > 1 && badge(`${hit.outlines.length} places`),
    ];
  }
}

/** With as many as the link says were shown. */
export async function hitsOf(values, query, { signal, returning }) {
  const id = link("", { ...values, shown: null, rest: null, hit: null, place: null });
  if (!returning || last.id !== id) last = { id, hits: new Hits(values, query) };
  const { hits } = last;
  await hits.load(Math.max(Number(values.shown) || 0, STEP), false, signal);
  await hits.load(Math.max(Number(values.rest) || 0, hits.picture_only), true, signal);
  return hits;
}
