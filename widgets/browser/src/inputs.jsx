// Buttons and fields. They hold no values of their own, apart from text that is still being typed.
import { useState } from 'preact/hooks';
import { useLink } from './link.js';

let lists = 0;

export function Button({ part, value }) {
  const link = useLink();
  const press = event => {
    const isRepeat = event.detail > 1; // the second click of a double-click
    if (!isRepeat) link.send(part.key, value);
  };
  return (
    <span class="mfnb-action">
      <button
        class={part.primary ? 'mfnb-primary' : ''}
        aria-label={part.key}
        disabled={part.disabled}
        title={part.lacks || part.hint}
        onClick={press}
      >
        {part.caption}
      </button>
      {part.primary && part.lacks && <span class="mfnb-note">{part.lacks}</span>}
    </span>
  );
}

function Labelled({ part, children }) {
  return (
    <label class={`mfnb-field ${part.wide ? 'mfnb-wide' : ''}`} title={part.hint}>
      {part.caption && <span class="mfnb-caption">{part.caption}</span>}
      {children}
      {part.unit && <span class="mfnb-note">{part.unit}</span>}
    </label>
  );
}

/** Text is sent as it is typed. A number is sent once it is complete: on Enter, or when the field is left. */
export function Entry({ part }) {
  const link = useLink();
  const [draft, setDraft] = useState(null);
  const [list] = useState(() => `mfnb-list-${Date.now()}-${lists++}-${Math.random()}`);
  const value = draft ?? link.valueOf(part);
  const finish = () => {
    if (draft !== null) link.send(part.key, draft);
    setDraft(null);
  };
  const common = {
    'aria-label': part.key,
    'aria-invalid': part.is_rejected,
    placeholder: part.placeholder,
    spellcheck: false,
    value,
    onInput: ({ target }) => (part.is_live ? link.send(part.key, target.value) : setDraft(target.value))
  };
  const width = part.wide ? undefined : `${Math.max(part.width, part.placeholder.length, value.length + 1) + 2}ch`;
  return (
    <Labelled part={part}>
      {part.lines ? (
        <textarea {...common} wrap="off" rows={value.split('\n').length} />
      ) : (
        <input
          {...common}
          style={{ width }}
          list={part.suggestions.length ? list : undefined}
          onBlur={finish}
          onKeyDown={event => event.key === 'Enter' && finish()}
        />
      )}
      {part.suggestions.length > 0 && <datalist id={list}>{part.suggestions.map(text => <option value={text} />)}</datalist>}
    </Labelled>
  );
}

export function Choice({ part }) {
  const link = useLink();
  return (
    <Labelled part={part}>
      <select aria-label={part.key} value={link.valueOf(part)} onChange={({ target }) => link.send(part.key, target.value)}>
        {part.options.map(option => <option value={option}>{option}</option>)}
      </select>
    </Labelled>
  );
}

export function Segments({ part }) {
  const link = useLink();
  return (
    <span class={`mfnb-${part.style}`} role="tablist" aria-label={part.key}>
      {part.options.map(option => (
        <button role="tab" aria-selected={option === link.valueOf(part)} onClick={() => link.send(part.key, option)}>
          {option}
        </button>
      ))}
    </span>
  );
}

export function Tick({ part }) {
  const link = useLink();
  const send = ({ target }) => link.send(part.key, target.checked);
  return (
    <label class="mfnb-field" title={part.hint}>
      <input type="checkbox" aria-label={part.key} checked={link.valueOf(part)} onChange={send} />
      {part.caption}
    </label>
  );
}

export function Listing({ part }) {
  const link = useLink();
  return (
    <div class="mfnb-listing" aria-label={part.key}>
      {part.options.map(option => (
        <button key={option} onClick={event => event.detail < 2 && link.send(part.key, option)}>
          {option}
        </button>
      ))}
    </div>
  );
}
