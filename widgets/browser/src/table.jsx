// A table that draws only the rows in sight. Sorting, searching and filtering need no kernel.
import { elementScroll, observeElementOffset, observeElementRect, Virtualizer } from '@tanstack/virtual-core';
import { range } from 'd3-array';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { count, unpackTable } from './columns.js';
import { toggled, useLink, useSize, useTrait } from './link.js';

const ROW_HEIGHT = 22; // pixels, as in style.css
const PADDING = 14; // pixels of a cell that are not text
const WIDEST = 250; // pixels; longer text wraps
const NARROWEST_WRAPPED = 150;
const FEW_ROWS = 12; // up to here a table needs no search
const ruler = document.createElement('canvas').getContext('2d');

/** The pixels that a column needs for its longest cell, and for its header on two lines. */
function widthOf(column, font) {
  const measure = text => ruler.measureText(text.replace(/\d/g, '0')).width;
  ruler.font = `12px ${font}`;
  const cells = Math.max(0, ...column.longest.map(measure));
  ruler.font = `600 12px ${font}`;
  const words = column.name.split(/ (?![^(]*\))/); // a unit in brackets stays whole
  const splits = words.map((_, at) => Math.max(measure(words.slice(0, at).join(' ')), measure(words.slice(at).join(' '))));
  const wraps = cells > WIDEST;
  const pixels = Math.max(wraps ? NARROWEST_WRAPPED : cells, Math.min(...splits));
  return { pixels: Math.ceil(pixels) + PADDING, wraps };
}

function shownRows(table, { search, filters, sort, only }) {
  const tests = table.columns.filter(({ name }) => filters[name]?.trim()).map(column => column.filter(filters[column.name].trim()));
  if (search.trim()) {
    const texts = table.columns.filter(column => !column.numbers).map(column => column.holds(search.trim()));
    tests.push(row => texts.some(test => test(row)));
  }
  if (only) tests.push(row => only.has(table.ids[row]));
  const rows = range(table.ids.length).filter(row => tests.every(test => test(row)));
  const column = table.columns.find(({ name }) => name === sort?.name);
  if (!column) return rows;
  const order = column.order;
  const filled = rows.filter(row => !column.isEmpty(row)).sort((a, b) => sort.direction * (order[a] - order[b]));
  return filled.concat(rows.filter(row => column.isEmpty(row)));
}

function useVirtualizer(scroller, rows) {
  const [, setCount] = useState(0);
  const options = {
    count: rows.length,
    getScrollElement: () => scroller.current,
    getItemKey: useMemo(() => index => rows[index], [rows]),
    estimateSize: () => ROW_HEIGHT,
    overscan: 8,
    scrollToFn: elementScroll,
    observeElementRect,
    observeElementOffset,
    onChange: () => setCount(count => count + 1)
  };
  const [virtualizer] = useState(() => new Virtualizer(options));
  virtualizer.setOptions(options);
  useLayoutEffect(() => virtualizer._didMount(), []);
  useLayoutEffect(() => virtualizer._willUpdate());
  return virtualizer;
}

export function Table({ part }) {
  const packed = useTrait('tables')[part.key];
  const table = useMemo(() => packed && unpackTable(packed), [packed?.version]);
  return table ? <FilledTable part={part} table={table} /> : null;
}

function FilledTable({ part, table }) {
  const link = useLink();
  const crystal = useTrait('selected');
  const marked = useTrait('marked');
  const selected = part.of_crystals ? crystal : link.valueOf(part);
  const [search, setSearch] = useState('');
  const [filters, setFilters] = useState(null);
  const [sort, setSort] = useState(null);
  const [onlyMarked, setOnlyMarked] = useState(false);
  const [allColumns, setAllColumns] = useState(false);
  const scroller = useRef();
  const head = useRef();
  const { width } = useSize(scroller);

  const isMarked = useMemo(() => new Set(part.of_crystals ? marked : []), [marked]);
  const only = onlyMarked && isMarked.size ? isMarked : null;
  const rows = useMemo(() => shownRows(table, { search, filters: filters ?? {}, sort, only }), [table, search, filters, sort, only]);
  const virtualizer = useVirtualizer(scroller, rows);
  const widths = useMemo(() => {
    const font = getComputedStyle(document.body).getPropertyValue('--jp-ui-font-family') || 'sans-serif';
    return table.columns.map(column => widthOf(column, font));
  }, [table]);

  // No column is ever cut: those that do not fit wait behind a button.
  let used = 0;
  const fitting = Math.max(widths.filter(({ pixels }) => (used += pixels) <= width).length, 1);
  const columns = allColumns || !width ? table.columns : table.columns.slice(0, fitting);
  const own = widths.slice(0, columns.length);
  const wraps = own.some(column => column.wraps);
  const line = {
    gridTemplateColumns: own.map(({ pixels, wraps }) => `minmax(${pixels}px, ${wraps ? 4 * pixels : pixels}fr)`).join(' '),
    minWidth: `${own.reduce((sum, { pixels }) => sum + pixels, 0)}px`
  };

  const show = id => {
    const index = rows.findIndex(row => table.ids[row] === id);
    const isThere = table.ids[rows[index]] === id;
    if (isThere) virtualizer.scrollToIndex(index, { align: 'auto' });
  };
  useEffect(() => void (scroller.current.scrollTop = 0), [search, filters, sort, only]);
  const first = useRef(selected); // a table opens at its top
  useEffect(() => {
    if (selected !== first.current) show(selected);
    first.current = selected;
  }, [selected]);

  const select = id => (part.of_crystals ? link.set('selected', id) : link.send(part.key, id));
  const click = (event, id) =>
    part.of_crystals && (event.ctrlKey || event.metaKey) ? link.set('marked', toggled(marked, id)) : select(id);
  const step = event => {
    const direction = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    const places = rows.map(row => table.ids[row]);
    const next = places[(direction > 0 ? places.lastIndexOf(selected) : places.indexOf(selected)) + direction];
    if (next !== undefined) select(next);
  };
  const turn = name => setSort(sort?.name !== name ? { name, direction: 1 } : sort.direction > 0 ? { name, direction: -1 } : null);
  const sortWord = name => (sort?.name !== name ? 'none' : sort.direction > 0 ? 'ascending' : 'descending');
  const side = column => (column.numbers ? 'mfnb-number' : '');
  const isLong = table.ids.length > FEW_ROWS;
  const hidden = table.columns.length - fitting;
  const isNarrowed = rows.length < table.ids.length;
  const fixedHeight = `${Math.min(Math.max(virtualizer.getTotalSize(), ROW_HEIGHT), part.rows * ROW_HEIGHT) + (allColumns ? 16 : 1)}px`;

  return (
    <div class={`mfnb-table ${part.rows ? '' : 'mfnb-fills'}`} role="grid" aria-label={part.key} aria-rowcount={rows.length}>
      {(isLong || (hidden > 0 && width > 0)) && (
        <div class="mfnb-row">
          {isLong && (
            <>
              <input type="search" aria-label="Search" placeholder="Search" value={search} onInput={({ target }) => setSearch(target.value)} />
              <button aria-pressed={filters !== null} onClick={() => setFilters(filters ? null : {})}>Filter</button>
              <span class="mfnb-note">{isNarrowed && `${count(rows.length)} of `}{count(table.ids.length)} rows</span>
            </>
          )}
          {part.of_crystals && isNarrowed && !only && rows.length > 0 && (
            <button onClick={() => link.set('marked', [...new Set(rows.map(row => table.ids[row]))])}>Mark these</button>
          )}
          {isLong && isMarked.size > 0 && <button aria-pressed={onlyMarked} onClick={() => setOnlyMarked(!onlyMarked)}>Only marked</button>}
          {hidden > 0 && (
            <button class="mfnb-last" aria-pressed={allColumns} onClick={() => setAllColumns(!allColumns)}>
              {hidden} more {hidden > 1 ? 'columns' : 'column'}
            </button>
          )}
        </div>
      )}
      <div class="mfnb-head" ref={head}>
        <div class="mfnb-line" style={line}>
          {columns.map(column => (
            <div role="columnheader" class={side(column)} aria-sort={sortWord(column.name)} title="Click to sort" onClick={() => turn(column.name)}>
              {column.name.replace(/\(.*\)/, unit => unit.replaceAll(' ', '\u00a0').replaceAll('/', '/\u2060'))}
            </div>
          ))}
          {filters &&
            columns.map(({ name, numbers }) => (
              <input
                aria-label={`Filter ${name}`}
                placeholder={numbers ? '<5' : 'text'}
                title={numbers ? 'Such as <5, >=2 or 1..3' : ''}
                value={filters[name] ?? ''}
                onInput={({ target }) => setFilters({ ...filters, [name]: target.value })}
              />
            ))}
        </div>
      </div>
      <div
        class="mfnb-rows"
        ref={scroller}
        tabIndex={0}
        data-lm-suppress-shortcuts
        style={part.rows ? { height: fixedHeight } : undefined}
        onKeyDown={step}
        onScroll={({ target }) => (head.current.scrollLeft = target.scrollLeft)}
      >
        <div style={{ height: `${virtualizer.getTotalSize()}px`, minWidth: line.minWidth }}>
          {virtualizer.getVirtualItems().map(({ index, start }) => {
            const row = rows[index];
            const id = table.ids[row];
            return (
              <div
                key={row}
                role="row"
                class={`mfnb-line ${isMarked.has(id) ? 'mfnb-marked' : ''}`}
                aria-selected={id === selected}
                data-id={id}
                data-index={index}
                ref={wraps ? virtualizer.measureElement : undefined}
                style={{ ...line, top: `${start}px` }}
                onClick={event => click(event, id)}
              >
                {columns.map((column, place) => (
                  <div role="gridcell" class={own[place].wraps ? 'mfnb-wraps' : side(column)}>{column.text(row)}</div>
                ))}
              </div>
            );
          })}
        </div>
      </div>
    </div>
  );
}
