// Paints the map on a 2D canvas, which leaves the page's WebGL contexts to the viewer.
import { group } from 'd3-array';
import { HUES, STATES } from './colours.js';
import { put, stamp } from './shapes.js';

export const MARGIN = { left: 62, right: 8, top: 6, bottom: 35 };
const MOST_BARS = 600; // with more crystals in sight, error bars would hide them
const CROWD = 6000; // from here on, points are plain specks

// The rings round some crystals, by the names that widgets/landscape_map.py gives them.
export const RINGS = {
  leaders: { shape: 'diamond', colour: HUES.pink },
  batch: { shape: 'square', colour: HUES.orange },
  pinned: { shape: 'pin', colour: HUES.red }
};

/** Clear a canvas, and give it the frame's size. */
export function freshPen(canvas, { width, height }) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  return canvas.getContext('2d', { willReadFrequently: true }); // which keeps it off the GPU, where stamps are slow
}

/** Run `draw` with a pen that counts in CSS pixels. */
function inPixels(pen, draw) {
  pen.save();
  pen.scale(devicePixelRatio, devicePixelRatio);
  draw();
  pen.restore();
}

export function clip(pen, { width, height }) {
  pen.beginPath();
  inPixels(pen, () => pen.rect(MARGIN.left, MARGIN.top, width - MARGIN.left - MARGIN.right, height - MARGIN.top - MARGIN.bottom));
  pen.clip();
}

function line(pen, x1, y1, x2, y2) {
  pen.moveTo(x1, y1);
  pen.lineTo(x2, y2);
}

export function drawAxes(pen, frame, { x, y, theme }) {
  const [left, right] = frame.x.range();
  const [bottom, top] = frame.y.range();
  const ticksOf = (scale, count) => scale.ticks(count).map(tick => [Math.round(scale(tick)) + 0.5, scale.tickFormat(count)(tick)]);
  inPixels(pen, () => {
    pen.font = `11px ${theme.font}`;
    pen.fillStyle = theme.ink;
    pen.strokeStyle = theme.grid;
    pen.beginPath();
    pen.textAlign = 'center';
    for (const [at, text] of ticksOf(frame.x, Math.max((right - left) / 90, 2))) {
      line(pen, at, top, at, bottom);
      if (at + pen.measureText(text).width / 2 < frame.width) pen.fillText(text, at, bottom + 14);
    }
    pen.textAlign = 'right';
    for (const [at, text] of ticksOf(frame.y, Math.max((bottom - top) / 45, 2))) {
      line(pen, left, at, right, at);
      pen.fillText(text, left - 5, at + 4, MARGIN.left - 21);
    }
    pen.stroke();
    pen.strokeStyle = HUES.grey;
    pen.strokeRect(left + 0.5, top + 0.5, right - left, bottom - top);
    pen.font = `12px ${theme.font}`;
    pen.textAlign = 'center';
    pen.fillText(x.name, (left + right) / 2, bottom + 31, frame.width);
    pen.rotate(-Math.PI / 2);
    pen.fillText(y.name, -frame.height / 2 + 10, 13, frame.height - 24);
  });
}

/** Shade what lies outside the goal's limits. */
function drawLimits(pen, frame, { x, y, limits, theme }) {
  const far = 1e5; // pixels
  pen.font = `11px ${theme.font}`;
  pen.setLineDash([5, 4]);
  pen.strokeStyle = HUES.red;
  for (const [column, scale, isUpright] of [[x, frame.x, true], [y, frame.y, false]]) {
    (limits[column.name] ?? []).forEach((bound, isUpper) => {
      if (bound === null) return;
      const at = scale(bound);
      const outwards = isUpper ? far : -far;
      pen.fillStyle = `${HUES.grey}26`;
      pen.beginPath();
      if (isUpright) {
        pen.fillRect(at, 0, outwards, frame.height);
        line(pen, at, 0, at, frame.height);
      } else {
        pen.fillRect(0, at, frame.width, -outwards);
        line(pen, 0, at, frame.width, at);
      }
      pen.stroke();
      pen.fillStyle = HUES.red;
      pen.fillText('limit', isUpright ? at + 4 : MARGIN.left + 4, isUpright ? MARGIN.top + 12 : at - 4);
    });
  }
}

function drawBars(pen, frame, { x, y }, rows, colour) {
  pen.strokeStyle = colour;
  pen.beginPath();
  for (const row of rows) {
    const [across, up] = frame.place(row);
    if (x.lower) line(pen, frame.x(x.lower[row]), up, frame.x(x.upper[row]), up);
    if (y.lower) line(pen, across, frame.y(y.lower[row]), across, frame.y(y.upper[row]));
  }
  pen.stroke();
}

/** The crystals in sight, over their error bars. */
export function drawPoints(pen, frame, scene) {
  const rows = frame.rowsInSight();
  inPixels(pen, () => drawLimits(pen, frame, scene));
  if (scene.showsBars && rows.length <= MOST_BARS) inPixels(pen, () => drawBars(pen, frame, scene, rows, `${HUES.grey}55`));
  const byState = group(rows, scene.stateOf);
  for (const [state, { shape, colour }] of Object.entries(STATES)) {
    const own = byState.get(state) ?? [];
    const radius = own.length > 1500 ? 2 : own.length > 300 ? 2.8 : 3.6;
    for (const [fill, alike] of group(own, row => scene.colourOf?.(row) ?? colour)) {
      const image = stamp(shape, fill, radius, scene.colourOf ? 1.6 : 1.1);
      const speck = Math.round(2 * devicePixelRatio);
      pen.fillStyle = fill;
      for (const row of alike) {
        const [across, up] = frame.place(row);
        if (own.length < CROWD) put(pen, image, across, up);
        else pen.fillRect(Math.round(across * devicePixelRatio) - 1, Math.round(up * devicePixelRatio) - 1, speck, speck);
      }
    }
  }
}

/** What changes often: rings, known forms, the selection, the crystal under the pointer and the lasso. */
export function drawMarks(pen, frame, scene, { rings, known, marked, selected, hovered, lasso }) {
  const { theme } = scene;
  const mark = (rows, image) => rows.forEach(row => put(pen, image, ...frame.place(row)));
  clip(pen, frame);
  for (const [name, { shape, colour }] of Object.entries(RINGS)) mark(rings[name], stamp(shape, colour, 6.5, 1.5));
  mark(marked, stamp('ring', HUES.sky, marked.length > 300 ? 3 : 6, 2));
  mark([...known.keys()], stamp('star', HUES.green, 9));
  const pointed = [selected, hovered].filter(row => row !== undefined);
  inPixels(pen, () => {
    drawBars(pen, frame, scene, pointed, theme.ink);
    drawLabels(pen, frame, known, theme);
    pen.beginPath();
    lasso?.forEach(corner => pen.lineTo(...corner));
    pen.closePath();
    pen.fillStyle = `${HUES.sky}30`;
    pen.strokeStyle = HUES.sky;
    pen.fill();
    pen.stroke();
  });
  pointed.forEach(row => mark([row], stamp('ring', theme.ink, 9, row === selected ? 2.2 : 1)));
}

/** Each label goes on the first side of its star where it covers no other. */
function drawLabels(pen, frame, known, theme) {
  const taken = [...known.keys()].map(frame.place).map(([x, y]) => ({ x: x - 7, y: y + 7, width: 14 }));
  pen.save();
  pen.font = `600 12px ${theme.font}`;
  pen.fillStyle = theme.ink;
  pen.strokeStyle = theme.paper;
  pen.lineWidth = 3;
  for (const [row, label] of known) {
    const [x, y] = frame.place(row);
    const { width } = pen.measureText(label);
    const sides = [[12, 4], [-12 - width, 4], [-width / 2, 22], [-width / 2, -13]].map(([dx, dy]) => ({ x: x + dx, y: y + dy, width }));
    const covers = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && Math.abs(a.y - b.y) < 13;
    const isFree = side => side.x + width < frame.x.range()[1] && !taken.some(other => covers(side, other));
    const side = sides.find(isFree) ?? sides[0];
    taken.push(side);
    pen.strokeText(label, side.x, side.y);
    pen.fillText(label, side.x, side.y);
  }
  pen.restore();
}
