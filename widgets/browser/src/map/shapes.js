// Marker outlines, as SVG paths of radius 1, for the canvas and the legend alike.
const star = Array.from({ length: 10 }, (_, corner) => {
  const radius = corner % 2 ? 0.42 : 1;
  return `${radius * Math.sin((corner * Math.PI) / 5)} ${-radius * Math.cos((corner * Math.PI) / 5)}`;
});
const circle = 'M1 0A1 1 0 1 0-1 0A1 1 0 1 0 1 0';

export const SHAPES = {
  dot: { path: circle, isFilled: true },
  ring: { path: circle },
  triangle: { path: 'M0-1.3L1.2 .9H-1.2Z', isFilled: true },
  cross: { path: 'M-1-1L1 1M-1 1L1-1' },
  plus: { path: 'M-.4-1.3H.4V-.4H1.3V.4H.4V1.3H-.4V.4H-1.3V-.4H-.4Z', isFilled: true },
  square: { path: 'M-1-1H1V1H-1Z' },
  diamond: { path: 'M0-1.2L1.2 0 0 1.2-1.2 0Z' },
  pin: { path: 'M0 1.3L1.2-.9H-1.2Z' },
  star: { path: `M${star.join('L')}Z`, isFilled: true }
};

const stamps = new Map();

/** A small canvas with one marker. Copying it is much quicker than drawing the marker again. */
export function stamp(shape, colour, radius, line = 1.1) {
  const key = [shape, colour, radius, line, devicePixelRatio].join();
  if (!stamps.has(key)) {
    const canvas = document.createElement('canvas');
    const half = Math.ceil((1.3 * radius + line) * devicePixelRatio);
    canvas.width = canvas.height = 2 * half;
    const pen = canvas.getContext('2d', { willReadFrequently: true });
    pen.translate(half, half);
    pen.scale(radius * devicePixelRatio, radius * devicePixelRatio);
    pen.fillStyle = pen.strokeStyle = colour;
    pen.lineWidth = line / radius;
    pen[SHAPES[shape].isFilled ? 'fill' : 'stroke'](new Path2D(SHAPES[shape].path));
    stamps.set(key, canvas);
  }
  return stamps.get(key);
}

/** Put a stamp at a place in CSS pixels, on a pen that counts in the screen's own. */
export function put(pen, image, x, y) {
  pen.drawImage(image, Math.round(x * devicePixelRatio - image.width / 2), Math.round(y * devicePixelRatio - image.height / 2));
}
