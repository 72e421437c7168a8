// Opens the workbench from the Launcher, the palette and .mfnb files. One study file has one tab.
import { ILabShell, ILayoutRestorer } from '@jupyterlab/application';
import { ICommandPalette, WidgetTracker } from '@jupyterlab/apputils';
import { PageConfig } from '@jupyterlab/coreutils';
import { ABCWidgetFactory, DocumentWidget, TextModelFactory } from '@jupyterlab/docregistry';
import { ILauncher } from '@jupyterlab/launcher';
import { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import { Widget } from '@lumino/widgets';
import { icon, WorkbenchTab } from './tab.js';

const OPEN = 'mfnb:open';
const FACTORY = 'mfnb workbench';
const LAST_LAUNCH = 'mfnb:launch';
const NARROW = 1500; // pixels of a window in which the file browser would crowd the workbench

/** A study is SQLite, which only the kernel may touch: no content is ever loaded or saved from here. */
class StudyModelFactory extends TextModelFactory {
  get name() {
    return 'mfnb';
  }
  get fileFormat() {
    return null;
  }
}

/** Hands a double-clicked file to the workbench, and closes the document that JupyterLab made for it. */
class StudyOpener extends ABCWidgetFactory {
  createNewWidget(context) {
    context.createCheckpoint = async () => undefined;
    const document = new DocumentWidget({ content: new Widget(), context });
    void document.revealed.then(() => {
      document.dispose();
      return this.commands.execute(OPEN, { study: context.path });
    });
    return document;
  }
}

function activate(app, registry, launcher, palette, restorer, shell) {
  const tracker = new WidgetTracker({ namespace: 'mfnb' });
  const key = ({ study, cwd }) => study || `${cwd}/`;

  /** Bring a study's tab to the front, and make it if need be. It may take the place of an `old` one. */
  async function open(args, old) {
    let tab = tracker.find(other => other !== old && key(other.args) === key(args));
    const isNew = !tab;
    if (isNew) {
      tab = new WorkbenchTab(app, registry, args, open);
      app.shell.add(tab, 'main', old && { ref: old.id, mode: 'tab-after' });
    }
    old?.dispose();
    if (isNew) await tracker.add(tab);
    app.shell.activateById(tab.id);
    return tab;
  }

  app.commands.addCommand(OPEN, {
    label: args => (args.isPalette ? 'Open the mfnb workbench' : 'mfnb workbench'),
    caption: 'Rank predicted crystal structures from a few expensive calculations',
    icon: args => (args.isPalette ? undefined : icon),
    execute: ({ study = '', cwd = '' }) => open({ study, cwd })
  });
  launcher?.add({ command: OPEN, category: 'Crystal structure prediction', rank: 0, categoryRank: 1 });
  palette?.addItem({ command: OPEN, category: 'mfnb', args: { isPalette: true } });
  void restorer?.restore(tracker, { command: OPEN, args: tab => tab.args, name: tab => key(tab.args) });

  const opener = new StudyOpener({ name: FACTORY, modelName: 'mfnb', fileTypes: ['mfnb'], defaultFor: ['mfnb'], readOnly: true });
  opener.commands = app.commands;
  app.docRegistry.addFileType({ name: 'mfnb', displayName: 'mfnb study', extensions: ['.mfnb'], fileFormat: 'base64', icon });
  app.docRegistry.addModelFactory(new StudyModelFactory());
  app.docRegistry.addWidgetFactory(opener);

  // `mfnb lab` names what to open first. A reload brings back the tabs that were open, and adds none.
  const first = PageConfig.getOption('mfnbOpen');
  const launch = PageConfig.getOption('mfnbLaunch');
  void app.restored.then(() => {
    const isNewLaunch = localStorage.getItem(LAST_LAUNCH) !== launch;
    if (!first || (tracker.size && !(isNewLaunch && first !== '.'))) return;
    if (isNewLaunch && first !== '.' && window.innerWidth < NARROW) shell?.collapseLeft();
    void open({ study: first === '.' ? '' : first, cwd: '' });
  }).then(() => localStorage.setItem(LAST_LAUNCH, launch));
}

export default {
  id: 'mfnb-workbench:plugin',
  autoStart: true,
  requires: [IRenderMimeRegistry],
  optional: [ILauncher, ICommandPalette, ILayoutRestorer, ILabShell],
  activate
};
