"""Lessons in a real JupyterLab, in headless Chromium."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from adversarium.course import copy_course
from adversarium.display.panel import ERROR_MARK

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
PATIENCE = 120_000  # milliseconds
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    copy_course(folder)
    settings = folder / "settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"windowingMode": "none"}')  # keep cells that are off screen in the page
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = [
        *(
            "--no-browser",
            "--allow-root",
            "--ip=127.0.0.1",
            f"--port={port}",
            "--expose-app-in-browser",
        ),
        *(
            "--IdentityProvider.token=test",
            "--LabApp.news_url=",
            "--LabApp.extension_manager=readonly",
        ),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    private = {
        name: str(folder / "settings")
        for name in (
            "JUPYTERLAB_SETTINGS_DIR",
            "JUPYTERLAB_WORKSPACES_DIR",
            "JUPYTER_DATA_DIR",
            "JUPYTER_CONFIG_DIR",
        )
    }
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=os.environ | private
    ) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            with sync_playwright() as playwright:
                yield playwright.chromium.launch(executable_path=CHROMIUM), folder, port
        finally:
            server.terminate()


@pytest.mark.parametrize("number", ["01", "05"])
def test_run_all_and_use_each_control(lab, number):
    browser, folder, port = lab
    page = browser.new_page(viewport={"width": 1300, "height": 1500})
    page.set_default_timeout(PATIENCE)
    page.goto(
        f"http://127.0.0.1:{port}/lab/tree/{next(folder.glob(f'{number}*')).name}?token=test&reset"
    )
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    panel = page.locator(".widget-vbox").first
    view = panel.locator(".widget-html-content")
    expect(view.locator("img")).to_be_visible(timeout=PATIENCE)

    controls = panel.locator("select, input[type=checkbox], [role=slider]").all()
    assert len(controls) >= 3
    for control in controls:
        before = view.text_content()
        if control.get_attribute("type") == "checkbox":
            control.click()
        elif control.get_attribute("role") == "slider":
            control.locator("xpath=../..").click(position={"x": 2, "y": 2})
        else:
            control.select_option(index=int(control.evaluate("e => e.selectedIndex == 0")))
        expect(view).not_to_have_text(before, timeout=PATIENCE)
        expect(page.locator(f"[{ERROR_MARK}]")).to_have_count(0)
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    expect(page.get_by_text("✓ Correct.")).to_have_count(2)
    if screenshots := os.environ.get("SCREENSHOTS"):
        panel.screenshot(path=Path(screenshots) / f"{number}.png")
    page.close()
