// The map with its tools and legend. widgets/landscape_map.py supplies the columns.
import { range } from 'd3-array';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { count, floats, unpackTable } from '../columns.js';
import { Button } from '../inputs.jsx';
import { toggled, useLink, useTrait } from '../link.js';
import { Parts } from '../sheet.jsx';
import { BY_STATE, colouring, HUES, STATES, themeOf } from './colours.js';
import { RINGS } from './drawing.js';
import { Frame, homeRanges, rangesOf } from './frame.js';
import { Plot } from './plot.jsx';
import { SHAPES } from './shapes.js';

function unpackPoints(packed) {
  const table = unpackTable(packed);
  for (const column of table.columns) {
    column.lower = floats(column.lower);
    column.upper = floats(column.upper);
  }
  const [states, ...columns] = table.columns;
  return { ...table, states, columns, hidden: new Set(packed.twins), named: new Map(columns.map(column => [column.name, column])) };
}

/** A crystal counts as computed if the values on the axes are, whatever it lacks at other levels. */
function statesOn(axes, states) {
  const properties = axes.filter(column => column.computed);
  return row => {
    const state = states.text(row);
    if (!properties.length || !['computed', 'predicted'].includes(state)) return state;
    return properties.every(column => column.computed.getUint8(row)) ? 'computed' : 'predicted';
  };
}

function useTheme(ref) {
  const [theme, setTheme] = useState();
  useLayoutEffect(() => {
    const look = () => {
      const found = ref.current.isConnected ? themeOf(ref.current) : undefined;
      setTheme(old => (JSON.stringify(old) === JSON.stringify(found ?? old) ? old : found));
    };
    const attributes = new MutationObserver(look);
    const size = new ResizeObserver(look);
    attributes.observe(document.body, { attributes: true });
    size.observe(ref.current);
    return () => [attributes, size].forEach(observer => observer.disconnect());
  }, []);
  return theme;
}

export function LandscapeMap({ part }) {
  const box = useRef();
  const theme = useTheme(box);
  const packed = useTrait('tables')[part.key];
  const points = useMemo(() => packed && unpackPoints(packed), [packed?.version]);
  return <div class="mfnb-map" ref={box}>{points && theme && <FilledMap key={part.subject} part={part} points={points} theme={theme} />}</div>;
}

function FilledMap({ part, points, theme }) {
  const link = useLink();
  const selected = points.rowOf.get(useTrait('selected'));
  const marked = useTrait('marked');
  const [showsBars, setShowsBars] = useState(true);
  const [showsTwins, setShowsTwins] = useState(false);
  const [isLassoing, setLassoing] = useState(false);
  const [zoomed, setZoomed] = useState(null);

  const chosen = link.valueOf(part);
  const [x, y] = ['x', 'y'].map(axis => points.named.get(chosen[axis]) ?? points.named.get(points.axes[axis]));
  const colour = points.named.get(chosen.colour);
  const limits = JSON.stringify(part.limits);
  const scene = useMemo(() => {
    const isShown = row => !x.isEmpty(row) && !y.isEmpty(row) && (showsTwins || !points.hidden.has(row));
    const rows = range(points.ids.length).filter(isShown);
    const stateOf = statesOn([x, y], points.states);
    const states = new Set(rows.map(stateOf));
    return { x, y, rows, theme, showsBars, stateOf, states, size: points.ids.length, limits: part.limits, ...colouring(colour, rows, theme.isDark) };
  }, [points, x, y, colour, theme, showsBars, showsTwins, limits]);

  const marks = useMemo(() => {
    const isPlaced = row => row !== undefined && !x.isEmpty(row) && !y.isEmpty(row);
    const rowsOf = ids => ids.map(id => points.rowOf.get(id)).filter(isPlaced);
    return {
      rings: Object.fromEntries(Object.keys(RINGS).map(name => [name, rowsOf(part.rings[name])])),
      known: new Map(points.known.filter(([row]) => isPlaced(row))),
      marked: rowsOf(marked),
      selected: isPlaced(selected) ? selected : undefined
    };
  }, [scene, part.rings, marked, selected]);

  const axes = `${x.name}\n${y.name}`;
  const ringed = Object.values(marks.rings).flat();
  const home = useMemo(() => homeRanges(scene, [...marks.known.keys(), ...ringed]), [scene, ringed.join()]);
  const ranges = zoomed?.axes === axes ? zoomed.ranges : home;
  const setRanges = ranges => setZoomed(ranges && { axes, ranges });
  const frame = new Frame(scene, ranges, { width: 1, height: 1 });
  const inSight = useMemo(() => frame.rowsInSight().length, [scene, ranges]);

  // A crystal that is selected elsewhere is brought into sight.
  const first = useRef(selected);
  useEffect(() => {
    if (selected !== first.current && marks.selected !== undefined && !frame.holds(selected)) {
      setRanges(rangesOf(scene, [...frame.rowsInSight(), selected]));
    }
    first.current = selected;
  }, [selected]);

  const describe = row => {
    const interval = column => (column.upper?.[row] > column.lower?.[row] ? ` (95%: ${[column.lower, column.upper].map(ends => ends[row].toFixed(column.decimals)).join(' to ')})` : '');
    const values = [...new Set([y, x, colour])].filter(Boolean).map(column => `${column.name}: ${column.text(row)}${interval(column)}`);
    return [[points.ids[row], marks.known.get(row), scene.stateOf(row)].filter(Boolean).join(' · '), ...values];
  };
  const pick = (row, isAdding) => (isAdding ? link.set('marked', toggled(marked, points.ids[row])) : link.set('selected', points.ids[row]));
  const numeric = [...points.columns.filter(column => column.numbers).map(column => column.name), ...points.on_request];
  const choose = (axis, value, options) => (
    <label class="mfnb-field mfnb-axis">
      <span class="mfnb-caption">{axis}</span>
      <select aria-label={axis} title={value} value={value} onChange={({ target }) => link.send(part.key, { ...chosen, [axis]: target.value })}>
        {options.map(name => <option value={name}>{name}</option>)}
      </select>
    </label>
  );

  return (
    <>
      <div class="mfnb-row">
        {choose('y', y.name, numeric)}
        {choose('x', x.name, numeric)}
        {choose('colour', colour?.name ?? BY_STATE, [BY_STATE, ...points.named.keys()])}
      </div>
      <div class="mfnb-beside">
        <Plot
          {...{ scene, ranges, marks, isLassoing, describe }}
          onRanges={setRanges}
          onPick={pick}
          onLasso={rows => link.set('marked', rows.map(row => points.ids[row]))}
        />
        <div class="mfnb-tools">
          <button aria-pressed={ranges === home} title="Show the best region. Drag to pan, and scroll to zoom." onClick={() => setRanges(null)}>Best</button>
          <button title="Show every crystal" onClick={() => setRanges(rangesOf(scene, scene.rows))}>All</button>
          <button aria-pressed={isLassoing} title="Draw round crystals to pin, compute or export them. Shift and drag does the same." onClick={() => setLassoing(!isLassoing)}>Lasso</button>
          {(x.lower || y.lower) && <button aria-pressed={showsBars} title="95% intervals. Zoom in to see them on a crowded map." onClick={() => setShowsBars(!showsBars)}>Errors</button>}
          {points.hidden.size > 0 && <button aria-pressed={showsTwins} title="Show every member of each packing" onClick={() => setShowsTwins(!showsTwins)}>Twins</button>}
          <Button part={part.save} value={{ x: x.name, y: y.name, colour: colour?.name, ranges }} />
          <Button part={part.enlarge} />
        </div>
      </div>
      {marked.length > 0 ? (
        <div class="mfnb-row"><Parts parts={part.for_marked} /></div>
      ) : (
        <Legend scene={scene} marks={marks} note={inSight < scene.rows.length ? `${count(inSight)} of ${count(scene.rows.length)} in view` : ''} />
      )}
    </>
  );
}

function Legend({ scene, marks, note }) {
  const present = Object.keys(STATES).filter(state => scene.states.has(state));
  const entries = [
    ...scene.entries,
    ...present.map(label => ({ label, ...STATES[label], ...(scene.colourOf && { colour: 'currentColor' }) })),
    ...Object.keys(RINGS).filter(label => marks.rings[label].length).map(label => ({ label, ...RINGS[label] })),
    ...(marks.known.size ? [{ label: 'known', shape: 'star', colour: HUES.green }] : [])
  ];
  return (
    <div class="mfnb-legend">
      {scene.ramp && (
        <span>
          {scene.ramp.low}
          <i style={{ background: `linear-gradient(to right, ${scene.ramp.shades})` }} />
          {scene.ramp.high}
        </span>
      )}
      {entries.map(({ label, shape, colour }) => (
        <span>
          <svg viewBox={shape === 'star' ? '-1 -1 2 2' : '-1.5 -1.5 3 3'}>
            <path d={SHAPES[shape].path} fill={SHAPES[shape].isFilled ? colour : 'none'} stroke={SHAPES[shape].isFilled ? 'none' : colour} stroke-width="0.35" />
          </svg>
          {label}
        </span>
      ))}
      <span class="mfnb-note mfnb-last">{note}</span>
    </div>
  );
}
