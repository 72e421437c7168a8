// A sheet's link to its kernel. widgets/sheet.py is the other end.
import { createContext } from 'preact';
import { useContext, useEffect, useLayoutEffect, useState } from 'preact/hooks';

export const LinkContext = createContext();
export const useLink = () => useContext(LinkContext);

export class Link {
  constructor(model) {
    this.model = model;
    this.sent = 0;
    this.entries = new Map(); // by key, the last entry and its serial number
  }

  /** Whether the kernel has yet to answer something that was sent. */
  get isWaiting() {
    return this.sent > this.model.get('page').heard;
  }

  /** Tell the kernel that the part with this key was pressed or got a value. */
  send(key, value = null) {
    this.sent = Math.max(this.sent, this.model.get('page').heard) + 1;
    this.entries.set(key, { serial: this.sent, value });
    this.model.send({ key, value, serial: this.sent });
    this.onSend?.();
  }

  /** A part's value: what the user entered until the kernel has heard of it, and then the kernel's. */
  valueOf(part) {
    const entry = this.entries.get(part.key);
    return entry && entry.serial > this.model.get('page').heard ? entry.value : part.value;
  }

  set(name, value) {
    this.model.set(name, value);
    this.model.save_changes();
  }
}

/** A trait of the widget. The component is drawn again when it changes. */
export function useTrait(name, model = useLink().model) {
  const [, setCount] = useState(0);
  const value = model.get(name);
  useLayoutEffect(() => {
    const update = () => setCount(count => count + 1);
    model.on(`change:${name}`, update);
    return () => model.off(`change:${name}`, update);
  }, [model, name]);
  return value;
}

/** An element's size in pixels. It keeps the last one while the element is hidden. */
export function useSize(ref) {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useEffect(() => {
    const element = ref.current;
    const observer = new ResizeObserver(() => {
      if (element.clientWidth) setSize({ width: element.clientWidth, height: element.clientHeight });
    });
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return size;
}

/** The list with the id added or, if it was there, removed. */
export const toggled = (ids, id) => (ids.includes(id) ? ids.filter(other => other !== id) : [...ids, id]);
