// Columns as widgets/columns.py packs them: numbers, texts by code, or both.
const unpack = (view, Type) => view && new Type(view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength));
export const floats = view => unpack(view, Float64Array);

export const count = number => number.toLocaleString('en-US');

export class Column {
  constructor(packed) {
    Object.assign(this, packed);
    this.numbers = floats(packed.numbers);
    this.codes = unpack(packed.codes, Int32Array);
  }

  text(row) {
    if (this.codes) return this.texts[this.codes[row]];
    return Number.isNaN(this.numbers[row]) ? '' : this.numbers[row].toFixed(this.decimals);
  }

  isEmpty(row) {
    return this.numbers ? Number.isNaN(this.numbers[row]) : this.text(row) === '';
  }

  /** (rows,) numbers that sort as the cells do. "c9" comes before "c10". */
  get order() {
    if (!this.numbers && !this.ranks) {
      const { compare } = new Intl.Collator('en', { numeric: true });
      const sorted = [...this.texts.keys()].sort((a, b) => compare(this.texts[a], this.texts[b]));
      const rankOf = new Int32Array(sorted.length);
      sorted.forEach((code, rank) => (rankOf[code] = rank));
      this.ranks = this.codes.map(code => rankOf[code]);
    }
    return this.numbers ?? this.ranks;
  }

  /** A test of rows for text that the cell holds, in any letter case. */
  holds(wanted) {
    const lower = wanted.toLowerCase();
    if (!this.codes) return row => this.text(row).includes(lower);
    const found = this.texts.map(text => text.toLowerCase().includes(lower));
    return row => found[this.codes[row]];
  }

  /** A test of rows for "<5", ">=2", "1..3", "4" or text. Chances are typed in per cent. */
  filter(typed) {
    if (!this.numbers) return this.holds(typed);
    const number = text => (text?.trim() ? Number(text.replace('%', '').replace(',', '.')) / (this.is_chance ? 100 : 1) : NaN);
    const [, sign, bound] = typed.match(/^([<>]=?)(.*)$/) ?? [];
    const [low, high] = typed.split('..').map(number);
    const limit = number(bound);
    const tests = { '<': x => x < limit, '<=': x => x <= limit, '>': x => x > limit, '>=': x => x >= limit };
    if (sign) return row => tests[sign](this.numbers[row]);
    if (high !== undefined) return row => low <= this.numbers[row] && this.numbers[row] <= high;
    return row => number(this.text(row)) === low;
  }
}

/** The rows of a table, by id, with its columns. */
export function unpackTable(packed) {
  const columns = packed.columns.map(column => new Column(column));
  const rowOf = new Map(packed.ids.map((id, row) => [id, row]));
  return { ...packed, columns, rowOf };
}
