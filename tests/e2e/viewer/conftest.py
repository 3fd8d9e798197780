import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from selenium import webdriver

from support.commands import HOPDIFF, PIPE


@pytest.fixture(scope="package")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = "headless disable-gpu disable-quic no-first-run no-proxy-server disable-sync"
    quiet += " disable-background-networking disable-component-update disable-dev-shm-usage"
    for flag in [*quiet.split(), *(["no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.implicitly_wait(0)
        yield opened


@pytest.fixture
def window(browser):
    """It sets the window's width, until the test ends."""

    def resize(width):
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    yield resize
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@pytest.fixture
def viewer():
    """It starts `hopdiff ui` with these arguments, and returns its URL."""
    with ExitStack() as stack:

        def start(*arguments):
            process = subprocess.Popen([HOPDIFF, "ui", *arguments], stdout=PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process.stdout.readline().split()[-1]

        yield start
