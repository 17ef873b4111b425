// Talking to the server, and keeping uploads in this browser so that links and the back button work.

const KEPT_UPLOADS = 20;

export async function request(path, signal, fields) {
  const body = fields && new FormData();
  for (const [name, value] of Object.entries(fields ?? {})) if (value != null) body.append(name, value);
  const response = await fetch(`api/${path}`, { method: body ? "POST" : "GET", body, signal }).catch(() => {
    throw new Error("The server does not answer. Is cbir serve still running?");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.detail ?? `The server answered with status ${response.status}.`);
  return answer;
}

const finished = (job) =>
  new Promise((resolve, reject) => {
    job.onsuccess = () => resolve(job.result);
    job.onerror = () => reject(job.error);
  });

async function shelf() {
  const opening = indexedDB.open("cbir");
  opening.onupgradeneeded = () => opening.result.createObjectStore("uploads");
  return (await finished(opening)).transaction("uploads", "readwrite").objectStore("uploads");
}

export async function keepUpload(file) {
  const id = Date.now().toString(36);
  const uploads = await shelf();
  await finished(uploads.put(file, id));
  for (const old of (await finished(uploads.getAllKeys())).slice(0, -KEPT_UPLOADS)) uploads.delete(old);
  return id;
}

/** The form fields that name the query of a search link. */
export async function queryFields({ key, upload }) {
  if (!upload) return { key };
  const image = await finished((await shelf()).get(upload));
  if (!image) throw new Error("This link is to a photo that this browser does not have. Choose the photo again.");
  return { image };
}
