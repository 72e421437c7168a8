// Runs inside nglview's view (`this`) with the scene in `data`; see stage.py.
const stage = this.stage, viewer = stage.viewer;
const turn = (stage.mfnbTurn = (stage.mfnbTurn || 0) + 1);
const load = text => stage.loadFile(new Blob([text]), { ext: 'mol2' });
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
this.setSize(`${data.size[0]}px`, `${data.size[1]}px`);

Promise.all([load(data.atoms), load(data.cell)]).then(([atoms, cell]) => {
  // Loads can overtake each other. An outdated one removes itself.
  if (turn !== stage.mfnbTurn) return remove([atoms, cell]);
  // The scene before this one stays, hidden. Without it, WebGL would compile every shader again.
  const [older, last] = stage.mfnbScenes || [[], []];
  remove(older);
  last.forEach(part => part.setVisibility(false));
  stage.mfnbScenes = [last, [atoms, cell]];
  stage.logList.length = 0;
  stage.setParameters({
    cameraType: 'orthographic', fogNear: 100, fogFar: 200, clipDist: 0, clipNear: -100, clipFar: 200, tooltip: false
  });
  const sticks = data.style === 'spacefill' ? {} : { aspectRatio: 1.9, radiusSize: 0.14 };
  const drawn = atoms.addRepresentation(data.style, { sele: '1', ...sticks });
  if (data.hydrogenBonds.length) {
    atoms.addRepresentation('distance', { atomPair: data.hydrogenBonds, color: '#1f9fe0', labelVisible: false, linewidth: 2.5 });
  }
  if (data.showCell) {
    cell.addRepresentation('line', { sele: '1', color: '#e69f00', linewidth: 2 });
    cell.addRepresentation('label', {
      sele: '2', labelType: 'text', labelText: { 8: 'a', 9: 'b', 10: 'c' }, color: '#d55e00',
      radiusType: 'size', radiusSize: data.labelSize, attachment: 'middle-center', zOffset: Math.max(...data.extent)
    });
  }
  stage.viewerControls.rotate(data.rotation);
  stage.viewerControls.center(data.centre);
  const height = Math.max(data.extent[1], (data.extent[0] * viewer.height) / viewer.width);
  stage.viewerControls.distance(height / 2 / Math.tan((viewer.perspectiveCamera.fov * Math.PI) / 360));
  Object.assign(viewer.container.dataset, {
    crystal: data.name,
    atoms: drawn.repr.structureView.atomCount,
    components: stage.compList.length,
    shown: stage.compList.filter(part => part.visible).length
  });
});
