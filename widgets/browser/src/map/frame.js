// The part of the map that is in sight, and where each crystal lies in it.
import { extent } from 'd3-array';
import { scaleLinear } from 'd3-scale';
import { MARGIN } from './drawing.js';

const REACH = 14; // pixels within which the pointer means a point
const BORDER = 0.06; // of the range, round the outermost points

function padded([low = 0, high = 1]) {
  const border = BORDER * (high - low) || 0.5;
  return [low - border, high + border];
}

/** The ranges that hold some rows. */
export function rangesOf({ x, y }, rows) {
  return { x: padded(extent(rows, row => x.numbers[row])), y: padded(extent(rows, row => y.numbers[row])) };
}

/** The ranges to open on: the best region of the axes that have one, with the crystals that must be seen. */
export function homeRanges(scene, musts) {
  const columns = [scene.y, scene.x].filter(({ focus }) => focus);
  const best = scene.rows.filter(row => columns.some(({ focus, numbers }) => focus[0] <= numbers[row] && numbers[row] <= focus[1]));
  return rangesOf(scene, best.length ? [...best, ...musts] : scene.rows);
}

export class Frame {
  constructor(scene, ranges, { width, height }) {
    this.scene = scene;
    this.width = width;
    this.height = height;
    this.x = scaleLinear(ranges.x, [MARGIN.left, width - MARGIN.right]);
    this.y = scaleLinear(ranges.y, [height - MARGIN.bottom, MARGIN.top]);
  }

  place = row => [this.x(this.scene.x.numbers[row]), this.y(this.scene.y.numbers[row])];

  holds = row => {
    const [left, right] = (this.across ??= this.x.domain());
    const [bottom, top] = (this.up ??= this.y.domain());
    const x = this.scene.x.numbers[row];
    const y = this.scene.y.numbers[row];
    return left <= x && x <= right && bottom <= y && y <= top;
  };

  rowsInSight() {
    return (this.inSight ??= this.scene.rows.filter(this.holds));
  }

  /** The row of the point at a place, if there is one. */
  nearest([x, y]) {
    this.places ??= this.rowsInSight().map(this.place);
    let found;
    let least = REACH ** 2;
    this.places.forEach(([across, up], at) => {
      const gap = (across - x) ** 2 + (up - y) ** 2;
      if (gap < least) {
        least = gap;
        found = this.inSight[at];
      }
    });
    return found;
  }
}
