// Evening out the brightness and contrast of two aligned pictures, so that their difference shows only what has changed.

const SAMPLES = 32; // along each side
const ROUNDS = 4; // of fitting, and leaving out the samples that fit worst
const KEPT = 0.75; // the share that is taken to be unchanged
const FAINT = 0.01; // a deviation so small says nothing of the contrast

const meanOf = (values) => values.reduce((sum, value) => sum + value) / values.length;

/** The gain and offset that give the second values the mean and the deviation of the first. */
function fit(pairs) {
  const [ours, theirs] = [0, 1].map((side) => {
    const mean = meanOf(pairs.map((pair) => pair[side]));
    return { mean, deviation: Math.sqrt(meanOf(pairs.map((pair) => (pair[side] - mean) ** 2)) + FAINT ** 2) };
  });
  const gain = ours.deviation / theirs.deviation;
  return [gain, ours.mean - gain * theirs.mean];
}

/** The CSS filter that makes the second layer as light and as contrasty as the first is, within a box. */
export async function evening(layers, [x, y, width, height]) {
  const steps = Array.from({ length: SAMPLES }, (_, at) => (at + 0.5) / SAMPLES);
  const points = steps.flatMap((down) => steps.map((across) => [x + across * width, y + down * height]));
  const [ours, theirs] = await Promise.all(layers.map(({ greysAt }) => greysAt(points)));
  const pairs = ours.map((grey, at) => [grey, theirs[at]]).filter((pair) => !pair.includes(null));
  let [gain, offset] = fit(pairs);
  for (let round = 0; round < ROUNDS; round++) {
    const error = ([first, second]) => Math.abs(gain * second + offset - first);
    [gain, offset] = fit(pairs.sort((one, other) => error(one) - error(other)).slice(0, Math.ceil(KEPT * pairs.length)));
  }
  // No filter gives `gain * level + offset`, but a contrast and then a brightness make one.
  const brightness = Math.max(gain + 2 * offset, FAINT);
  return `contrast(${gain / brightness}) brightness(${brightness})`;
}
