// A tab that shows the Python workbench. It has a kernel of its own, which outlives the tab and the browser.
import { registerWidgetManager } from '@jupyter-widgets/jupyterlab-manager';
import { MainAreaWidget, SessionContext } from '@jupyterlab/apputils';
import { PageConfig, PathExt } from '@jupyterlab/coreutils';
import { OutputAreaModel, SimplifiedOutputArea } from '@jupyterlab/outputarea';
import { LabIcon } from '@jupyterlab/ui-components';

export const icon = new LabIcon({
  name: 'mfnb:crystal',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#1f83c4" stroke-width="1.6">
    <path d="M12 2 3 7v10l9 5 9-5V7zM3 7l9 5 9-5M12 12v10"/><circle cx="12" cy="12" r="2.6" fill="#e69f00" stroke="none"/>
    </svg>`
});

const STYLE = `
.mfnb-tab .jp-OutputArea, .mfnb-tab .jp-OutputArea-child, .mfnb-tab .jp-OutputArea-output {
  display: block; box-sizing: border-box; width: 100%; height: 100%; margin: 0; padding: 0; overflow: hidden; }
.mfnb-tab .jp-OutputArea-child:not(:only-child) { height: auto; }
.mfnb-tab .jp-OutputArea-child:has(.mfnb-workbench) { height: 100%; }
.mfnb-notice { position: absolute; inset: 0; z-index: 20; display: flex; flex-direction: column; gap: 14px;
  align-items: center; justify-content: center; font-size: 15px; color: var(--jp-ui-font-color1);
  background: color-mix(in srgb, var(--jp-layout-color0) 90%, transparent); }
.mfnb-notice[hidden] { display: none; }`;
document.head.append(Object.assign(document.createElement('style'), { textContent: STYLE }));

// A kernel's widget manager holds on to its first session, so a session must outlive the tab that made it.
const SESSIONS = new Map();

/** The path that names a tab's kernel. A study outside JupyterLab's folder is known by its absolute path. */
function sessionPath({ study, cwd }) {
  const name = /^(\/|[A-Za-z]:\/)/.test(study) ? encodeURIComponent(study) : study;
  return `${name || PathExt.join(cwd, 'mfnb')}.workbench`;
}

function sessionFor(app, path, name) {
  if (!SESSIONS.get(path)?.session?.kernel) {
    const { sessions: sessionManager, kernelspecs: specsManager, kernels: kernelManager } = app.serviceManager;
    const kernelPreference = { name: 'python3', autoStartDefault: true };
    const options = { sessionManager, specsManager, kernelManager, path, name, type: 'console', kernelPreference };
    SESSIONS.set(path, new SessionContext(options));
  }
  return SESSIONS.get(path);
}

export class WorkbenchTab extends MainAreaWidget {
  /** `args` holds `study`, a file's path, or is empty for a new study in the folder `cwd`. `open` makes another tab. */
  constructor(app, registry, args, open) {
    const rendermime = registry.clone();
    super({ content: new SimplifiedOutputArea({ model: new OutputAreaModel({ trusted: true }), rendermime }) });
    Object.assign(this, { app, args, open });
    this.title.label = args.study ? args.study.split('/').pop() : 'mfnb';
    this.title.caption = args.study;
    this.title.icon = icon;
    this.addClass('mfnb-tab');
    this.toolbar.hide();
    this.notice = this.node.appendChild(Object.assign(document.createElement('div'), { className: 'mfnb-notice' }));
    this.node.addEventListener('mfnb-open', event => void this.handOver(event.detail));
    this.session = sessionFor(app, sessionPath(args), this.title.label);
    this.say('Starting mfnb…');
    this.start(rendermime).catch(error => this.say(`mfnb could not start: ${error}`, true));
  }

  /** Cover the workbench with a sentence or, without one, uncover it. */
  say(sentence, offersRestart = false) {
    this.notice.hidden = !sentence;
    this.content.node.inert = Boolean(sentence);
    this.notice.replaceChildren(sentence ?? '');
    if (offersRestart) {
      const button = Object.assign(document.createElement('button'), { textContent: 'Restart', onclick: () => this.restart() });
      button.className = 'jp-mod-styled jp-mod-accept';
      this.notice.append(button);
    }
  }

  async start(rendermime) {
    await this.session.initialize();
    await this.session.ready;
    // The widget manager expects a notebook, of which it needs only these parts.
    const notebook = { sessionContext: this.session, saveState: { connect() {} }, model: { getMetadata() {} } };
    registerWidgetManager(notebook, rendermime, []);
    this.session.statusChanged.connect(this.follow, this);
    this.session.kernelChanged.connect(this.follow, this);
    this.session.connectionStatusChanged.connect(this.follow, this);
    await this.session.session.kernel.info;
    await this.display();
  }

  /** A tab never looks alive when its kernel is not. */
  follow() {
    const kernel = this.session.session?.kernel;
    if (!kernel || kernel.status === 'dead' || kernel.status.endsWith('restarting')) {
      this.hasStopped = true;
      this.say('The kernel of this workbench has stopped. Everything that had finished is saved in the study.', true);
    } else if (this.isShown && !this.hasStopped) {
      const isConnected = kernel.connectionStatus === 'connected';
      this.say(isConnected ? undefined : 'The connection to the kernel is lost. Trying again…', !isConnected);
    }
  }

  async display() {
    // Arguments travel as JSON in a string, never as code.
    const json = JSON.stringify({ study: this.args.study, root: PageConfig.getOption('serverRoot') });
    const code = `import json, mfnb.widgets.hosting as hosting; hosting.show(**json.loads(${JSON.stringify(json)}))`;
    await SimplifiedOutputArea.execute(code, this.content, this.session);
    this.isShown = true;
    this.follow();
  }

  async restart() {
    this.say('Starting mfnb…');
    this.session.statusChanged.disconnect(this.follow, this);
    this.session.kernelChanged.disconnect(this.follow, this);
    if (this.hasStopped || !this.isShown) await this.endKernel(); // one that is only out of reach may be in mid-run
    await this.open(this.args, this);
  }

  async endKernel() {
    SESSIONS.delete(sessionPath(this.args));
    await this.session.shutdown().catch(() => undefined);
    await this.app.serviceManager.sessions.refreshRunning().catch(() => undefined);
  }

  /** A study that was made or opened here gets its own tab. A tab that had none gives it its kernel, which is warm. */
  async handOver(study) {
    const args = { study, cwd: '' };
    if (this.args.study) return this.open(args);
    const path = sessionPath(args);
    if (await this.app.serviceManager.sessions.findByPath(path)) {
      await this.open(args, this);
      return this.endKernel();
    }
    await this.session.session.setPath(path);
    await this.session.session.setName(study.split('/').pop());
    SESSIONS.delete(sessionPath(this.args));
    SESSIONS.set(path, this.session);
    return this.open(args, this);
  }
}
