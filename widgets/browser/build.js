// Bundles the widgets into ../static, with the licences of the libraries that they hold.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

const { metafile } = await build({
  entryPoints: { sheet: 'src/sheet-widget.js', map: 'src/map-widget.js', divider: 'src/divider.js', style: 'src/style.css' },
  outdir: '../static',
  bundle: true,
  minify: true,
  format: 'esm',
  target: ['chrome110', 'firefox115', 'safari16'],
  jsx: 'automatic',
  jsxImportSource: 'preact',
  define: { 'process.env.NODE_ENV': '"production"' },
  metafile: true
});

const folders = Object.keys(metafile.inputs).map(path => path.match(/^node_modules\/(@[^/]+\/)?[^/]+/)?.[0]);
const notices = [...new Set(folders.filter(Boolean))].sort().map(folder => {
  const licence = readdirSync(folder).find(name => /^licen[cs]e/i.test(name));
  return `${folder.replace('node_modules/', '')}\n\n${readFileSync(`${folder}/${licence}`, 'utf8').trim()}\n`;
});
writeFileSync('../static/LICENSES.txt', notices.join('\n\n'));
