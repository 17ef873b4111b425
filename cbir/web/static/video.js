// A hit in a video: the stretch that it stands for, and playing that.

import { answered, request } from "./api.js";
import { action, element } from "./dom.js";
import { clock } from "./pictures.js";

let queue = Promise.resolve(); // the server decodes video to find a stretch, so they are asked for one at a time

function stretchOf({ key, seconds, stretch }, signal) {
  const [first, last] = stretch ?? [seconds, seconds];
  return request(`images/${key}/stretch`, { values: { first, last }, signal });
}

/** Says from when to when a hit is on screen, once that line is seen. If the file is out of reach, it says nothing. */
export function stretchLine(hit, signal) {
  if (hit.seconds == null || hit.missing) return null;
  const line = element("span", { class: "path stretch" }, "On screen from …");
  const say = ({ start, end }) => (line.textContent = `On screen from ${clock(start)} to ${clock(end)}`);
  const observer = new IntersectionObserver(([{ isIntersecting }]) => {
    if (!isIntersecting) return;
    observer.disconnect();
    queue = queue.then(() => line.isConnected && stretchOf(hit, signal).then(say, () => line.remove()));
  });
  observer.observe(line);
  return line;
}

/** A button that plays the stretch below its bar. */
export function playButton(hit, signal) {
  const play = async (button) => {
    const { start, end } = await stretchOf(hit, signal);
    const clip = await answered(`images/${hit.key}/clip`, { values: { start, end }, signal });
    const src = URL.createObjectURL(await clip.blob());
    signal.addEventListener("abort", () => URL.revokeObjectURL(src));
    const [from, to] = [start, end].map((time) => Math.max(0, time - clip.headers.get("Clip-Start")).toFixed(2));
    const video = element("video", { src: `${src}#t=${from},${to}`, controls: true, playsinline: true });
    await new Promise((resolve) => (video.onloadeddata = video.onerror = resolve));
    if (!video.videoWidth) throw new Error("This browser cannot play this kind of video. Open the file in a player.");
    document.querySelector("video")?.remove();
    button.parentElement.after(video);
    video.scrollIntoView({ block: "nearest" });
    await video.play().catch(() => {}); // a browser may wait for its own button
  };
  return hit.seconds != null && !hit.missing && action("Play", play);
}
