"""Real JupyterLab on loopback, driven by Playwright in the system's Chromium."""

import io
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import nbformat
import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import mfnb

ROOT = Path(__file__).parents[2]
BENCH = "bench.mfnb"
CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-quic"]
# The browser is offline. That also stops the analytics that chemiscope's widget would send.
FLAGS += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PATIENCE = 1000 * int(os.environ.get("MFNB_PATIENCE", 240))  # ms; the first run compiles
expect.set_options(timeout=PATIENCE)


@contextmanager
def jupyter(folder, *arguments, dark=False, through_make=False):
    """Start `mfnb lab` in a folder with settings of its own, and yield its address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    home = folder / ".jupyter"
    settings = home / "lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false", "checkForUpdates": false}')
    (settings / "themes.jupyterlab-settings").write_text(f'{{"theme": "JupyterLab {"Dark" if dark else "Light"}"}}')
    options = [
        "--no-browser",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--IdentityProvider.token=test",
        "--LabApp.extension_manager=readonly",
    ]
    options = [f"--jupyter={option}" for option in options]
    command = [sys.executable, "-m", "mfnb", "lab", *arguments, *options]
    if through_make:  # in the environment that is already set up
        variables = [f"BIN={Path(sys.executable).parent}", f"WORKSPACE={folder}", f"LAB_OPTIONS={' '.join(options)}"]
        command = ["make", "-C", ROOT, "--old-file=.venv/base", "lab", *variables]
    extension = home / "data/labextensions/mfnb-workbench"  # this tree's build, not the one that was installed
    shutil.copytree(ROOT / "widgets/labextension", extension, dirs_exist_ok=True)
    places = {"JUPYTER_CONFIG_DIR": home, "JUPYTER_RUNTIME_DIR": home / "run", "JUPYTER_PATH": home / "data"}
    environment = os.environ | {name: str(path) for name, path in places.items()}
    with (home / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(1200):
            assert server.poll() is None, (home / "log").read_text()
            try:
                direct.open(f"http://127.0.0.1:{port}/api").close()
                break
            except OSError:
                time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/lab?token=test"
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(server.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        server.kill()
        server.wait()


@contextmanager
def browser(address, size=(1366, 768)):
    assert CHROMIUM, "Install chromium, or name it in CHROMIUM."
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        page = chromium.new_context(viewport={"width": size[0], "height": size[1]}).new_page()
        page.set_default_timeout(PATIENCE)
        lab = Lab(page)
        page.goto(address)
        try:
            yield lab
        finally:
            chromium.close()


# The parts in sight that are cut off: text that overflows its box, or a control that reaches out of its sheet.
CUT = """() => [...document.querySelectorAll('.mfnb-sheet :is(button, select, input, .mfnb-line > div, td, th)')]
  .filter(part => part.checkVisibility())
  .filter(part => {
    const spills = !part.matches('select, input') && part.scrollWidth > part.clientWidth + 1;
    return spills || part.getBoundingClientRect().right > part.closest('.mfnb-sheet').getBoundingClientRect().right + 1;
  })
  .map(part => part.getAttribute('aria-label') || part.textContent)"""


class Lab:
    """What a user can do and see."""

    def __init__(self, page):
        self.page = page
        self.errors = []
        self.sent = []  # the messages to kernels
        self.addresses = []
        page.on("console", lambda said: said.type == "error" and self.errors.append(f"{said.text} {said.location}"))
        page.on("pageerror", lambda error: self.errors.append(f"{error} {error.stack}"))
        page.on("request", lambda request: self.addresses.append(request.url))
        page.on("websocket", lambda socket: socket.on("framesent", lambda frame: self.sent.append(frame)))

    def visible(self, selector):
        return self.page.locator(f".mfnb {selector}").locator("visible=true")

    def settle(self):
        """Wait until nothing has been in progress for a moment."""
        expect(self.visible(".mfnb-status button").first).to_be_visible()
        busy = self.page.locator(".mfnb [aria-busy=true], .mfnb progress, .mfnb-notice").locator("visible=true")
        quiet = 0
        for _ in range(PATIENCE // 100):
            quiet = 0 if busy.count() else quiet + 1
            if quiet == 3:
                return
            self.page.wait_for_timeout(100)
        raise TimeoutError

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).locator("visible=true").first

    def press(self, name):
        self.button(name).click()
        self.settle()

    def tab(self, *titles):
        for title in titles:
            self.visible("[role=tab]").get_by_text(title, exact=True).first.click()
            self.settle()

    def control(self, label):
        return self.page.get_by_label(label, exact=True).locator("visible=true").first

    def type(self, label, text):
        self.control(label).fill(text)
        self.control(label).blur()
        self.settle()

    def choose(self, label, option):
        self.control(label).select_option(option)
        self.settle()

    def rows(self, table):
        return self.control(table).locator("[role=row]")

    def open_file(self, name):
        """Double-click a file in JupyterLab's file browser."""
        if not self.page.locator(".jp-DirListing").is_visible():
            self.page.locator(".jp-SideBar [data-id=filebrowser]").click()
        with self.page.expect_response(lambda response: "/api/contents" in response.url):
            self.page.locator("[data-command='filebrowser:refresh']").click()
        self.page.wait_for_timeout(300)  # new files move the others down
        self.page.locator(".jp-DirListing-itemText").get_by_text(name, exact=True).dblclick()

    def open_study(self, name):
        tab = self.page.locator(".lm-DockPanel-tabBar .lm-TabBar-tabLabel").get_by_text(name, exact=True)
        if tab.count():
            tab.click()
        else:
            self.open_file(name)
        expect(self.title).to_have_text(name)
        self.settle()

    def run_notebook(self, name, code):
        """Write a notebook of one cell, open it and run it."""
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)], metadata=kernel), name)
        self.open_file(name)
        notebook = self.page.locator(".jp-NotebookPanel").last
        expect(notebook.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]").first).to_be_visible()
        for _ in range(4):  # on a busy machine, JupyterLab can lose a request to a kernel that has only just started
            notebook.locator(".jp-InputPrompt").first.click()  # the menu acts on the tab that has the focus
            self.menu("Run", "Run All Cells")
            with suppress(AssertionError):
                expect(notebook.locator(".jp-OutputArea-output").first).to_be_visible(timeout=PATIENCE // 4)
                return
            self.page.keyboard.press("Escape")  # closes any dialog of JupyterLab's, which would block the menu
            self.menu("Kernel", "Reconnect to Kernel")
        raise AssertionError(f"{name} gave no output.")

    def menu(self, title, item):
        self.page.locator(".lm-MenuBar-itemLabel", has_text=title).click()
        self.page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()

    def close_tab(self):
        self.page.locator(".lm-DockPanel-tabBar .lm-mod-current .lm-TabBar-tabCloseIcon").click()

    def set_theme(self, name):
        self.page.locator(".lm-MenuBar-itemLabel", has_text="Settings").click()
        for item in ("Theme", f"JupyterLab {name}"):
            self.page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {name}")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    @property
    def title(self):
        return self.page.locator(".lm-DockPanel-tabBar .lm-mod-current")

    @property
    def status(self):
        return self.visible(".mfnb-status").first

    @property
    def panel(self):
        return self.visible(".mfnb-panels .mfnb-view").last

    @property
    def facts(self):
        return self.visible(".mfnb-crystal").first

    @property
    def stage(self):
        return self.visible(".mfnb-stage [data-crystal]").first

    @property
    def plot(self):
        return self.visible(".mfnb-plot").first

    def cut_parts(self):
        return self.page.evaluate(CUT)

    def pixels(self, locator):
        """(height, width, 3) as on the screen."""
        return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB")).astype(int)

    def oxygen_pixels(self):
        """Where the viewer shows the red of oxygen atoms."""
        self.page.wait_for_timeout(500)
        red, green, blue = self.pixels(self.stage).T
        return (red > 120) & (green < 50) & (blue < 50)

    def map_range(self, axis):
        return [float(end) for end in self.plot.get_attribute(f"data-{axis}").split(",")]

    def place_on_map(self, x, y):
        """The page coordinates of values on the map's axes."""
        box = self.plot.bounding_box()
        place = []
        for axis, value in (("x", x), ("y", y)):
            low, high = self.map_range(axis)
            start, end = self.map_range(f"{axis}-pixels")
            place.append(box[axis] + start + (value - low) / (high - low) * (end - start))
        return place

    def drag(self, *places):
        self.page.mouse.move(*places[0])
        self.page.mouse.down()
        for place in places[1:]:
            self.page.mouse.move(*place, steps=3)
        self.page.mouse.up()

    def bench(self, make):
        """Show the study that `make(path)` makes. It takes the last one's file, whose kernel is warm."""
        Path(BENCH).unlink(missing_ok=True)
        make(BENCH).close()
        tab = self.page.locator(".lm-DockPanel-tabBar .lm-TabBar-tab", has_text=BENCH)
        if tab.count():
            tab.locator(".lm-TabBar-tabCloseIcon").click()
        self.open_study(BENCH)
        self.tab("Data")
        return mfnb.Study.open(BENCH)
