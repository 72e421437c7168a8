// Draws the parts that a view lists; see widgets/parts.py. Users' text only ever becomes text nodes.
import { createContext, render } from 'preact';
import { useContext, useState } from 'preact/hooks';
import { Button, Choice, Entry, Listing, Segments, Tick } from './inputs.jsx';
import { Link, LinkContext, useTrait } from './link.js';
import { Table } from './table.jsx';

const Kinds = createContext();

export function Parts({ parts }) {
  const kinds = useContext(Kinds);
  return parts.map((part, place) => {
    const Kind = kinds[part.kind];
    return <Kind key={part.key ?? `${part.kind} ${place}`} part={part} />;
  });
}

const Text = ({ part }) => (
  <div class={`mfnb-text mfnb-${part.style}`} role={part.style === 'error' ? 'alert' : undefined}>
    {part.text}
  </div>
);

const Group = ({ part }) => (
  <div class={part.style.split(' ').map(name => `mfnb-${name}`).join(' ')}>
    <Parts parts={part.parts} />
  </div>
);

const Grid = ({ part }) => (
  <table class={`mfnb-grid mfnb-${part.style}`}>
    {part.headers.length > 0 && (
      <thead>
        <tr>{part.headers.map(header => <th>{header}</th>)}</tr>
      </thead>
    )}
    <tbody>
      {part.rows.map(cells => (
        <tr>{cells.map(cell => <td>{typeof cell === 'string' ? cell : <Parts parts={[cell]} />}</td>)}</tr>
      ))}
    </tbody>
  </table>
);

const Progress = ({ part }) => (part.share ? <progress value={part.share} /> : <progress />);

function Code({ part }) {
  return (
    <div class="mfnb-code">
      <button onClick={() => navigator.clipboard?.writeText(part.text)}>Copy</button>
      <pre>{part.text}</pre>
    </div>
  );
}

function Figures({ part }) {
  const images = useTrait('images')[part.key] ?? [];
  const [large, setLarge] = useState();
  return (
    <div class="mfnb-figures" data-count={images.length}>
      {images.map(({ caption, source }) => (
        <figure class={large === caption ? 'mfnb-large' : ''} onClick={() => setLarge(large === caption ? null : caption)}>
          <figcaption>{caption}</figcaption>
          <img alt={caption} src={source} title="Click to change the size" />
        </figure>
      ))}
    </div>
  );
}

const KINDS = {
  button: Button,
  choice: Choice,
  code: Code,
  entry: Entry,
  figures: Figures,
  grid: Grid,
  group: Group,
  listing: Listing,
  progress: Progress,
  segments: Segments,
  table: Table,
  text: Text,
  tick: Tick
};

function Sheet({ link }) {
  const page = useTrait('page', link.model);
  const [, setSent] = useState(0);
  link.onSend = () => setSent(link.sent);
  return (
    <LinkContext.Provider value={link}>
      <div class="mfnb-sheet" aria-busy={link.isWaiting || page.is_working}>
        <Parts parts={page.parts} />
      </div>
    </LinkContext.Provider>
  );
}

export function sheetWidget(moreKinds = {}) {
  return {
    render({ model, el }) {
      // The JupyterLab extension listens for this, and gives the study a tab of its own.
      const announce = ({ open }) => el.dispatchEvent(new CustomEvent('mfnb-open', { bubbles: true, detail: open }));
      model.on('msg:custom', announce);
      el.classList.add('mfnb-host');
      render(
        <Kinds.Provider value={{ ...KINDS, ...moreKinds }}>
          <Sheet link={new Link(model)} />
        </Kinds.Provider>,
        el
      );
      return () => {
        model.off('msg:custom', announce);
        render(null, el);
      };
    }
  };
}
