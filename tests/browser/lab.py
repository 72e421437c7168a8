"""Real JupyterLab on loopback, driven by Playwright in the system's Chromium."""

import io
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from mfnb.evaluators.worker import kill_tree

ROOT = Path(__file__).parents[2]
CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-quic"]
PATIENCE = 150_000  # ms; the first run compiles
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
    environment = os.environ | {"JUPYTER_CONFIG_DIR": str(home), "JUPYTER_RUNTIME_DIR": str(home / "run")}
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
        kill_tree(server.pid)
        server.wait()


@contextmanager
def browser(address, size=(1366, 768)):
    assert CHROMIUM, "Install chromium, or name it in CHROMIUM."
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        page = chromium.new_page(viewport={"width": size[0], "height": size[1]})
        page.set_default_timeout(PATIENCE)
        lab = Lab(page)
        page.goto(address)
        try:
            yield lab
        finally:
            chromium.close()


class Lab:
    """What a user can do and see."""

    def __init__(self, page):
        self.page, self.errors = page, []
        page.on(
            "console",
            lambda message: message.type == "error" and self.errors.append(f"{message.text} {message.location}"),
        )
        page.on("pageerror", lambda error: self.errors.append(str(error)))

    def visible(self, selector):
        return self.page.locator(f".mfnb {selector}").locator("visible=true")

    def settle(self):
        """Wait until nothing has been in progress for a moment."""
        expect(self.visible(".mfnb-status").first).to_be_visible()
        quiet = 0
        for _ in range(PATIENCE // 100):
            quiet = 0 if self.visible(".mfnb-status .widget-hprogress").count() else quiet + 1
            if quiet == 10:
                return
            self.page.wait_for_timeout(100)
        raise TimeoutError

    def press(self, text):
        self.visible("button").get_by_text(text, exact=True).first.click()
        self.settle()

    def tab(self, title):
        self.visible(".lm-TabBar-tab").get_by_text(title, exact=True).click()
        self.settle()

    def control(self, label):
        return self.page.get_by_label(label, exact=True).locator("visible=true").first

    def type(self, label, text):
        self.control(label).fill(text)
        self.control(label).press("Tab")
        self.page.wait_for_timeout(300)

    @property
    def status(self):
        return self.visible(".mfnb-status").first.inner_text()

    @property
    def stage(self):
        return self.visible(".mfnb-stage [data-crystal]").first

    def pixels(self, locator):
        """(height, width, 3) as on the screen."""
        return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB")).astype(int)

    def oxygen_pixels(self):
        """Where the viewer shows the red of oxygen atoms."""
        self.page.wait_for_timeout(500)
        red, green, blue = self.pixels(self.stage).T
        return (red > 120) & (green < 50) & (blue < 50)

    def map_points(self, colour=(0x1F, 0x83, 0xC4)):
        """The page coordinates of the map's pixels of one colour, below its legend."""
        canvas = self.visible(".jupyter-matplotlib-canvas-div").first
        box, found = canvas.bounding_box(), np.argwhere(np.abs(self.pixels(canvas) - colour).sum(axis=2) < 30)
        return found[found[:, 0] > 30][:, ::-1] + (box["x"], box["y"])
