// What colour each point has, and the key to it. Hues are Okabe and Ito's, which colour-blind readers can tell apart.
import { range, rollups } from 'd3-array';
import { interpolateViridis } from 'd3-scale-chromatic';

export const BY_STATE = 'state';
export const HUES = { blue: '#1f83c4', orange: '#e69f00', green: '#009e73', red: '#d55e00', pink: '#cc79a7', sky: '#56b4e9', grey: '#8c8c8c' };
const CATEGORIES = [HUES.blue, HUES.orange, HUES.green, HUES.pink, HUES.red, HUES.sky, '#b5a800', '#8e6bd8'];
const SHADES = 48;

// Shape tells the states apart as well as colour does. They are drawn in this order.
export const STATES = {
  predicted: { shape: 'ring', colour: HUES.grey },
  computed: { shape: 'dot', colour: HUES.blue },
  pending: { shape: 'triangle', colour: HUES.orange },
  failed: { shape: 'cross', colour: HUES.red },
  flagged: { shape: 'plus', colour: HUES.red }
};

/** The colours of the page's theme. */
export function themeOf(element) {
  const style = getComputedStyle(element);
  const ink = style.color;
  const isDark = Number(ink.match(/[\d.]+/)[0]) > 128;
  return { ink, isDark, font: style.fontFamily, paper: style.backgroundColor, grid: isDark ? '#ffffff1c' : '#00000014' };
}

/** `colourOf(row)`, with either `entries` for a legend or a `ramp`. No column means each state's own colour. */
export function colouring(column, rows, isDark) {
  if (!column) return { entries: [] };
  if (!column.numbers) {
    const commonest = rollups(rows, own => own.length, row => column.codes[row])
      .filter(([code]) => column.texts[code])
      .sort((a, b) => b[1] - a[1])
      .map(([code]) => code);
    const colours = new Map(commonest.slice(0, CATEGORIES.length).map((code, place) => [code, CATEGORIES[place]]));
    const entries = [...colours].map(([code, colour]) => ({ label: column.texts[code], shape: 'dot', colour }));
    if (rows.some(row => !colours.has(column.codes[row]))) entries.push({ label: 'other', shape: 'dot', colour: HUES.grey });
    return { entries, colourOf: row => colours.get(column.codes[row]) ?? HUES.grey };
  }
  // The end of viridis that would vanish against the page is left out.
  const [from, to] = isDark ? [0.22, 1] : [0, 0.92];
  const shades = range(SHADES).map(step => interpolateViridis(from + ((to - from) * step) / (SHADES - 1)));
  const [low, high] = column.usual;
  const shadeOf = value => Math.round((SHADES - 1) * Math.min(Math.max((value - low) / (high - low || 1), 0), 1));
  const ends = [low, high].map(value => value.toFixed(column.decimals));
  return {
    entries: [],
    ramp: { shades, low: `≤ ${ends[0]}`, high: `≥ ${ends[1]}` },
    colourOf: row => (column.isEmpty(row) ? HUES.grey : shades[shadeOf(column.numbers[row])])
  };
}
