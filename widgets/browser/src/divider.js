// A bar between two boxes. Dragging it, or the arrow keys, share out their room; a double-click restores it.
const KEY_STEP = 24; // pixels
const LEAST_SHARE = 0.08;

function render({ el }) {
  const isUpright = () => getComputedStyle(el.parentElement).flexDirection === 'row';
  const neighbours = () => [el.previousElementSibling, el.nextElementSibling];
  const sizes = () => neighbours().map(box => (isUpright() ? box.offsetWidth : box.offsetHeight));
  const place = event => (isUpright() ? event.clientX : event.clientY);

  function move([before, after], pixels) {
    const share = Math.min(Math.max((before + pixels) / (before + after), LEAST_SHARE), 1 - LEAST_SHARE);
    const [first, second] = neighbours();
    first.style.flex = `${100 * share} 1 0`;
    second.style.flex = `${100 * (1 - share)} 1 0`;
  }

  el.classList.add('mfnb-divider');
  el.tabIndex = 0;
  el.title = 'Drag to resize. Double-click to restore.';
  el.setAttribute('role', 'separator');
  el.onpointerdown = down => {
    const start = sizes();
    down.preventDefault();
    el.setPointerCapture(down.pointerId);
    el.onpointermove = event => move(start, place(event) - place(down));
  };
  el.onlostpointercapture = () => (el.onpointermove = null);
  el.ondblclick = () => neighbours().forEach(box => (box.style.flex = ''));
  el.onkeydown = event => {
    const direction = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (direction) move(sizes(), direction * KEY_STEP);
  };
}

export default { render };
