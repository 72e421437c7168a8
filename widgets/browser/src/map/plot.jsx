// The map's canvases, and the gestures on them. Only a click or a finished lasso reaches the kernel.
import { polygonContains } from 'd3-polygon';
import { pointer, select } from 'd3-selection';
import { zoom, zoomIdentity } from 'd3-zoom';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { useSize } from '../link.js';
import { clip, drawAxes, drawMarks, drawPoints, freshPen } from './drawing.js';
import { Frame } from './frame.js';

const SLOW = 25; // ms; a picture that takes longer is only moved during a gesture, and painted again after it
const PAUSE = 120; // ms of rest that end a gesture
const CLICK_SLACK = 4; // pixels that the pointer may slip in a click

/** Paints the points, or moves the last picture of them while that is quicker. */
class Painter {
  picture = document.createElement('canvas');

  paint(canvas, frame) {
    clearTimeout(this.later);
    const last = this.frame;
    const isSlowGesture = last?.scene === frame.scene && this.took > SLOW;
    if (isSlowGesture) this.later = setTimeout(() => this.repaint(frame).show(canvas, frame), PAUSE);
    else this.repaint(frame);
    this.show(canvas, frame);
  }

  repaint(frame) {
    const start = performance.now();
    const pen = freshPen(this.picture, frame);
    drawPoints(pen, frame, frame.scene);
    pen.getImageData(0, 0, 1, 1); // the browser would put the work off, and it could not be timed
    this.took = performance.now() - start;
    this.frame = frame;
    return this;
  }

  show(canvas, frame) {
    const pen = freshPen(canvas, frame);
    const moved = (axis, pixel) => devicePixelRatio * frame[axis](this.frame[axis].invert(pixel));
    const left = moved('x', 0);
    const top = moved('y', 0);
    drawAxes(pen, frame, frame.scene);
    clip(pen, frame);
    const size = frame === this.frame ? [] : [moved('x', this.frame.width) - left, moved('y', this.frame.height) - top];
    pen.drawImage(this.picture, Math.round(left), Math.round(top), ...size);
  }
}

export function Plot({ scene, ranges, marks, isLassoing, describe, onRanges, onPick, onLasso }) {
  const box = useRef();
  const points = useRef();
  const overlay = useRef();
  const size = useSize(box);
  const [painter] = useState(() => new Painter());
  const [hovered, setHovered] = useState();
  const [lasso, setLasso] = useState(null);
  const frame = useMemo(() => new Frame(scene, ranges, size), [scene, ranges, size]);
  const latest = useRef();
  latest.current = { frame, isLassoing, onRanges };
  const wantsLasso = event => event.type !== 'wheel' && (latest.current.isLassoing || event.shiftKey);

  useEffect(() => {
    // d3 reports the whole gesture so far. Each step of it is applied to the ranges that are in sight.
    let before = zoomIdentity;
    const gestures = zoom()
      .clickDistance(CLICK_SLACK)
      .filter(event => !event.button && !wantsLasso(event))
      .on('zoom', ({ transform }) => {
        const { frame, onRanges } = latest.current;
        const x = frame.x.range().map(pixel => frame.x.invert(before.applyX(transform.invertX(pixel))));
        const y = frame.y.range().map(pixel => frame.y.invert(before.applyY(transform.invertY(pixel))));
        before = transform;
        latest.current.frame = new Frame(frame.scene, { x, y }, frame);
        setHovered(undefined);
        onRanges({ x, y });
      });
    select(overlay.current).call(gestures).on('dblclick.zoom', null);
    return () => clearTimeout(painter.later);
  }, []);

  const isDrawable = size.width > 0 && size.height > 0;
  const pointed = hovered < scene.size ? hovered : undefined;
  useLayoutEffect(() => void (isDrawable && painter.paint(points.current, frame)), [frame]);
  useLayoutEffect(() => {
    if (isDrawable) drawMarks(freshPen(overlay.current, frame), frame, scene, { ...marks, hovered: pointed, lasso });
  }, [frame, marks, pointed, lasso]);

  const begin = event => {
    if (event.button || !wantsLasso(event)) return;
    event.target.setPointerCapture(event.pointerId);
    setLasso([pointer(event)]);
  };
  const move = event => {
    const place = pointer(event);
    if (lasso) setLasso(corners => corners && [...corners, place]);
    else if (!event.buttons) setHovered(frame.nearest(place));
  };
  const click = event => {
    setLasso(null);
    const start = lasso?.[0];
    const isLoop = lasso?.some(([x, y]) => Math.hypot(x - start[0], y - start[1]) > CLICK_SLACK);
    if (isLoop) return onLasso(frame.rowsInSight().filter(row => polygonContains(lasso, frame.place(row))));
    const row = pointed ?? frame.nearest(pointer(event)); // the one that the tip names; a click's place is rounded
    if (row !== undefined) onPick(row, event.ctrlKey || event.metaKey);
  };

  return (
    <div class="mfnb-plot" ref={box} data-x={ranges.x} data-y={ranges.y} data-x-pixels={frame.x.range()} data-y-pixels={frame.y.range()}>
      <canvas ref={points} />
      <canvas
        ref={overlay}
        role="img"
        aria-label={`Map of ${scene.y.name} against ${scene.x.name}`}
        style={{ cursor: isLassoing ? 'crosshair' : pointed === undefined ? 'grab' : 'pointer' }}
        onPointerDown={begin}
        onPointerMove={move}
        onPointerLeave={() => setHovered(undefined)}
        onClick={click}
        onDblClick={() => onRanges(null)}
      />
      {pointed !== undefined && <Tip place={frame.place(pointed)} size={size} lines={describe(pointed)} />}
    </div>
  );
}

/** Opens towards the middle of the map, so that it is never cut. */
function Tip({ place: [x, y], size, lines }) {
  const across = x < size.width / 2 ? { left: x + 14 } : { right: size.width - x + 14 };
  const up = y < size.height / 2 ? { top: y + 8 } : { bottom: size.height - y + 8 };
  return (
    <div class="mfnb-tip" role="tooltip" style={{ ...across, ...up }}>
      {lines.map(text => <div>{text}</div>)}
    </div>
  );
}
