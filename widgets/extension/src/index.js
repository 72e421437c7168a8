// Shows the Python workbench in a tab of its own. Each tab has a kernel, which outlives the tab and the browser.
import { registerWidgetManager } from '@jupyter-widgets/jupyterlab-manager';
import { ILayoutRestorer } from '@jupyterlab/application';
import { ICommandPalette, MainAreaWidget, SessionContext, WidgetTracker } from '@jupyterlab/apputils';
import { PageConfig, PathExt } from '@jupyterlab/coreutils';
import { ABCWidgetFactory, DocumentWidget, TextModelFactory } from '@jupyterlab/docregistry';
import { ILauncher } from '@jupyterlab/launcher';
import { OutputAreaModel, SimplifiedOutputArea } from '@jupyterlab/outputarea';
import { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import { LabIcon } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

const OPEN = 'mfnb:open';
const FACTORY = 'mfnb workbench';
const icon = new LabIcon({
  name: 'mfnb:crystal',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#1f83c4" stroke-width="1.6">
    <path d="M12 2 3 7v10l9 5 9-5V7zM3 7l9 5 9-5M12 12v10"/><circle cx="12" cy="12" r="2.6" fill="#e69f00" stroke="none"/>
    </svg>`
});

// A kernel's widget manager holds on to its first session, so a session must outlive the tab that made it.
const SESSIONS = new Map();

function sessionFor(app, path, name) {
  if (!SESSIONS.get(path)?.session) {
    const { sessions: sessionManager, kernelspecs: specsManager, kernels: kernelManager } = app.serviceManager;
    const kernelPreference = { name: 'python3', autoStartDefault: true };
    const options = { sessionManager, specsManager, kernelManager, path, name, type: 'console', kernelPreference };
    SESSIONS.set(path, new SessionContext(options));
  }
  return SESSIONS.get(path);
}

class WorkbenchTab extends MainAreaWidget {
  /** `study` is a file's path, or empty for a new workbench in the folder `cwd`. */
  constructor(app, registry, study, cwd) {
    const rendermime = registry.clone();
    super({ content: new SimplifiedOutputArea({ model: new OutputAreaModel({ trusted: true }), rendermime }) });
    this.args = { study, cwd };
    this.title.label = study ? PathExt.basename(study) : 'mfnb';
    this.title.icon = icon;
    this.addClass('mfnb-tab');
    this.content.node.style.overflow = 'auto';
    this.content.node.textContent = 'Starting mfnb…';
    this.session = sessionFor(app, `${study || PathExt.join(cwd, 'mfnb')}.workbench`, this.title.label);
    this.start(rendermime).catch(error => (this.content.node.textContent = `mfnb could not start: ${error}`));
  }

  async start(rendermime) {
    await this.session.initialize();
    await this.session.ready;
    // The widget manager expects a notebook, of which it needs only these parts.
    const notebook = { sessionContext: this.session, saveState: { connect() {} }, model: { getMetadata() {} } };
    registerWidgetManager(notebook, rendermime, []);
    await this.session.session.kernel.info;
    this.session.statusChanged.connect((_, status) => {
      if (this.restarting && status === 'idle') void this.display();
      this.restarting = status.endsWith('restarting') || (this.restarting && status !== 'idle');
    }, this);
    await this.display();
  }

  /** Python that calls a function of mfnb.widgets.hosting. Arguments travel as JSON in a string, never as code. */
  call(name, more = {}) {
    const json = JSON.stringify({ width: this.node.clientWidth, height: this.node.clientHeight, ...more });
    return `import json, mfnb.widgets.hosting as hosting; hosting.${name}(**json.loads(${JSON.stringify(json)}))`;
  }

  async display() {
    const note = this.content.node.firstChild;
    await SimplifiedOutputArea.execute(this.call('show', { study: PathExt.basename(this.args.study) }), this.content, this.session);
    if (note?.nodeType === Node.TEXT_NODE) note.remove();
    this.shown = true;
  }

  onResize(message) {
    super.onResize(message);
    clearTimeout(this.resizing);
    this.resizing = setTimeout(() => {
      if (this.shown && this.isVisible) this.session.session?.kernel?.requestExecute({ code: this.call('resize'), silent: true });
    }, 300);
  }
}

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

function activate(app, registry, launcher, palette, restorer) {
  const tracker = new WidgetTracker({ namespace: 'mfnb' });
  const key = ({ study, cwd }) => study || `${cwd}/`;
  app.commands.addCommand(OPEN, {
    label: args => (args.isPalette ? 'Open the mfnb workbench' : 'mfnb workbench'),
    caption: 'Rank predicted crystal structures from a few expensive calculations',
    icon: args => (args.isPalette ? undefined : icon),
    execute: async ({ study = '', cwd = '' }) => {
      let tab = tracker.find(open => key(open.args) === key({ study, cwd }));
      if (!tab) {
        tab = new WorkbenchTab(app, registry, study, cwd);
        app.shell.add(tab, 'main');
        await tracker.add(tab);
      }
      app.shell.activateById(tab.id);
      return tab;
    }
  });
  launcher?.add({ command: OPEN, category: 'Crystal structure prediction', rank: 0, categoryRank: 1 });
  palette?.addItem({ command: OPEN, category: 'mfnb', args: { isPalette: true } });
  void restorer?.restore(tracker, { command: OPEN, args: tab => tab.args, name: tab => key(tab.args) });

  const opener = new StudyOpener({ name: FACTORY, modelName: 'mfnb', fileTypes: ['mfnb'], defaultFor: ['mfnb'], readOnly: true });
  opener.commands = app.commands;
  app.docRegistry.addFileType({ name: 'mfnb', displayName: 'mfnb study', extensions: ['.mfnb'], fileFormat: 'base64', icon });
  app.docRegistry.addModelFactory(new StudyModelFactory());
  app.docRegistry.addWidgetFactory(opener);

  // `mfnb lab` names what to open first.
  const first = PageConfig.getOption('mfnbOpen');
  void app.restored.then(() => {
    if (first && !(first === '.' && tracker.size)) void app.commands.execute(OPEN, first === '.' ? {} : { study: first });
  });
}

export default {
  id: 'mfnb-workbench:plugin',
  autoStart: true,
  requires: [IRenderMimeRegistry],
  optional: [ILauncher, ICommandPalette, ILayoutRestorer],
  activate
};
