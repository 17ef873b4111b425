// The pictures that a link searches with: an indexed one or an upload, and its page or frame.

import { request } from "./api.js";
import { element, onSubmit } from "./dom.js";
import { keptUpload } from "./uploads.js";

let lastUpload = {};

export const pictureOf = (key, signal) => request(`images/${Number(key) || 0}`, { signal });

/** The form fields of a link's query, and its picture if it has one. */
export async function loadQuery({ key, upload, leaf, seconds }, signal) {
  if (!upload) return { fields: { key }, picture: key && (await pictureOf(key, signal)) };
  const fields = { image: await keptUpload(upload), page: leaf, seconds };
  const id = [upload, leaf, seconds].join();
  if (lastUpload.id !== id) {
    const picture = await request("preview", { fields, signal });
    const place = { page: picture.pages > 1 ? Number(leaf ?? 1) : null, seconds: picture.pages ? null : Number(seconds ?? 0) };
    const closeUp = async (box) => (await request("preview", { fields: { ...fields, region: box.join() } })).url;
    lastUpload = { id, picture: { ...picture, ...place, name: fields.image.name, closeUp } };
  }
  return { fields, picture: lastUpload.picture };
}

/** For an uploaded document or video. */
export function placePicker({ page, pages, seconds }, choose) {
  if (!page && seconds == null) return null;
  const limits = page ? { min: 1, max: pages, value: page } : { min: 0, step: "any", value: seconds };
  const number = element("input", { id: "place", type: "number", required: true, ...limits });
  const onsubmit = onSubmit(() => choose(page ? { leaf: number.value } : { seconds: number.value }));
  const label = element("label", {}, page ? "Page " : "Second ", number, page && ` of ${pages}`);
  return element("form", { class: "bar", onsubmit }, label, element("button", {}, "Show"));
}
