// Boxes as [x, y, width, height], outlines as four corners, and the homographies between them.

export const corners = ([x, y, width, height]) => [[x, y], [x + width, y], [x + width, y + height], [x, y + height]];

export const wholeOf = ({ width, height }) => [0, 0, width, height];

/** The whole pixels of the box `limits` that lie in the box around some points, or null. */
export function boxAround(points, limits) {
  const [[left, right], [top, bottom]] = [0, 1].map((axis) => {
    const values = points.map((point) => point[axis]);
    return [Math.max(limits[axis], Math.floor(Math.min(...values))), Math.min(limits[axis] + limits[axis + 2], Math.ceil(Math.max(...values)))];
  });
  return right > left && bottom > top ? [left, top, right - left, bottom - top] : null;
}

export const widened = ([x, y, width, height], share) =>
  [x - share * width, y - share * height, (1 + 2 * share) * width, (1 + 2 * share) * height];

export const project = (matrix, points) =>
  points.map(([x, y]) => matrix.transformPoint({ x, y })).map(({ x, y, w }) => [x / w, y / w]);

/** The homography from the unit square to an outline (Heckbert 1989). */
function fromSquare([[x0, y0], [x1, y1], [x2, y2], [x3, y3]]) {
  const [sumX, sumY] = [x0 - x1 + x2 - x3, y0 - y1 + y2 - y3];
  const area = (x1 - x2) * (y3 - y2) - (x3 - x2) * (y1 - y2);
  const g = (sumX * (y3 - y2) - sumY * (x3 - x2)) / area;
  const h = (sumY * (x1 - x2) - sumX * (y1 - y2)) / area;
  const [across, down] = [[x1 - x0 + g * x1, y1 - y0 + g * y1, 0, g], [x3 - x0 + h * x3, y3 - y0 + h * y3, 0, h]];
  return new DOMMatrix([...across, ...down, 0, 0, 1, 0, x0, y0, 0, 1]);
}

export const homography = (from, to) => fromSquare(to).multiply(fromSquare(from).inverse());

/** Lays the middle of one box on that of another, and scales it to fit there without distorting it. */
export function fitted([x, y, width, height], [u, v, across, down]) {
  const scale = Math.min(across / width, down / height);
  return new DOMMatrix().translate(u + across / 2, v + down / 2).scale(scale).translate(-x - width / 2, -y - height / 2);
}
