// Runs inside nglview's view (`this`) with the scene in `data`; see stage.py.
const stage = this.stage;
const viewer = stage.viewer;
const controls = stage.viewerControls;
const load = text => text && stage.loadFile(new Blob([text]), { ext: 'mol2' });

// nglview logs each part that is removed, and the browser's console would keep it in memory.
const remove = parts => {
  const log = console.log;
  console.log = () => {};
  try {
    parts.forEach(part => stage.removeComponent(part));
  } finally {
    console.log = log;
  }
};

// Fill the canvas with the scene, as the user has turned it.
const fit = () => {
  const { points, border } = stage.mfnb;
  if (!points?.length || !viewer.height) return;
  const turn = controls.rotation;
  const box = viewer.boundingBox.clone().setFromPoints(points.map(point => point.clone().applyQuaternion(turn)));
  const size = box.getSize(points[0].clone()).addScalar(border);
  controls.center(box.getCenter(points[0].clone()).applyQuaternion(turn.clone().conjugate()));
  const height = 1.04 * Math.max(size.y, (size.x * viewer.height) / viewer.width);
  controls.distance(height / 2 / Math.tan((viewer.perspectiveCamera.fov * Math.PI) / 360));
};

if (!stage.mfnb) {
  stage.mfnb = { turn: 0, scenes: [[], []] };
  stage.setParameters({
    cameraType: 'orthographic', fogNear: 100, fogFar: 200, clipDist: 0, clipNear: -100, clipFar: 200, tooltip: false
  });
  // The canvas follows its box, whatever size nglview would give it.
  const setSize = this.setSize.bind(this);
  this.setSize = () => this.el.clientWidth && setSize(`${this.el.clientWidth}px`, `${this.el.clientHeight}px`);
  this.setSize();
  new ResizeObserver(() => this.setSize() || fit()).observe(this.el);
  controls.signals.changed.add(() => (viewer.container.dataset.rotation = controls.rotation.toArray().map(x => x.toFixed(3))));
}

const drawOverlay = atoms => {
  const look = { radiusSize: 0.11 };
  atoms.addRepresentation('licorice', { sele: '2', color: '#e69f00', ...look });
  return atoms.addRepresentation('licorice', { sele: '1', color: '#1f83c4', ...look });
};

const drawCrystal = atoms => {
  if (data.isFilled) return atoms.addRepresentation('spacefill', { sele: '1' });
  if (data.hydrogenBonds.length) {
    atoms.addRepresentation('ball+stick', { sele: '2', aspectRatio: 1.3, radiusSize: 0.08 });
    atoms.addRepresentation('distance', { atomPair: data.hydrogenBonds, color: '#1f9fe0', labelVisible: false, linewidth: 2.5 });
  }
  return atoms.addRepresentation('ball+stick', { sele: '1', aspectRatio: 1.9, radiusSize: 0.15 });
};

const drawCell = (cell, size) => {
  cell.addRepresentation('line', { sele: '1', color: '#e69f00', linewidth: 2 });
  cell.addRepresentation('label', {
    sele: '2', labelType: 'text', labelText: { 8: 'a', 9: 'b', 10: 'c' }, color: '#d55e00',
    radiusType: 'size', radiusSize: size / 9, attachment: 'middle-center', zOffset: size
  });
};

const turn = ++stage.mfnb.turn;
Promise.all([load(data.atoms), load(data.cell)]).then(([atoms, cell]) => {
  const parts = [atoms, cell].filter(Boolean);
  // Loads can overtake each other. An outdated one removes itself.
  if (turn !== stage.mfnb.turn) return remove(parts);
  // The scene before this one stays, hidden. Without it, WebGL would compile every shader again.
  const [older, last] = stage.mfnb.scenes;
  remove(older);
  last.forEach(part => part.setVisibility(false));
  stage.mfnb.scenes = [last, parts];
  stage.logList.length = 0;

  const drawn = atoms && (data.isOverlay ? drawOverlay(atoms) : drawCrystal(atoms));
  const points = [];
  const hasNeighbours = data.isOverlay || data.hydrogenBonds?.length;
  (hasNeighbours ? atoms.structure : drawn?.repr.structureView)?.eachAtom(atom => points.push(atom.positionToVector3()));
  cell?.structure.eachAtom(atom => points.push(atom.positionToVector3()));
  if (cell) drawCell(cell, viewer.boundingBox.clone().setFromPoints(points).getSize(points[0].clone()).length());
  if (stage.mfnb.resets !== data.resets) controls.rotate([0, 0, 0, 1]);
  Object.assign(stage.mfnb, { points, border: data.isFilled ? 4 : 1.6, resets: data.resets });
  fit();
  Object.assign(viewer.container.dataset, {
    crystal: data.name,
    atoms: drawn?.repr.structureView.atomCount ?? 0,
    allAtoms: atoms?.structure.atomCount ?? 0,
    components: stage.compList.length,
    shown: stage.compList.filter(part => part.visible).length
  });
});
