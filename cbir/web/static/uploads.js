// Keeping uploads in this browser, so that links and the back button work.

const KEPT = 20;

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
  for (const old of (await finished(uploads.getAllKeys())).slice(0, -KEPT)) uploads.delete(old);
  return id;
}

export async function keptUpload(id) {
  const file = await finished((await shelf()).get(id));
  if (file) return file;
  const why = `The server keeps no uploads, and a browser keeps only its last ${KEPT}.`;
  const error = new Error(`This link's photo is no longer here. ${why} Choose it again with “Search by photo”.`);
  throw Object.assign(error, { status: 410 });
}
