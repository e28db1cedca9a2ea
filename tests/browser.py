"""Headless Chromium, started so that it contacts nothing."""

import contextlib
import os
import shutil
import tempfile

import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1400,1000"
)
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextlib.contextmanager
def chromium():
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("needs chromium and chromedriver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        for flag in [*FLAGS.split(), ONLY_LOOPBACK, f"--user-data-dir={profile}", *as_root]:
            options.add_argument(flag)
        # Naming the driver keeps Selenium from looking for one on the network.
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
            yield browser


def console_errors(browser):
    return [entry["message"] for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]


def set_width(browser, width):
    """A window can't be as narrow as a phone."""
    screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)


def hidden_sideways(browser):
    """The text of whatever reaches past the page's edge."""
    return browser.execute_script(
        """return [...document.querySelectorAll("h1, h2, p, td, th, pre, dd, svg, button")]
        .filter((node) => node.getBoundingClientRect().right > document.documentElement.clientWidth)
        .map((node) => node.textContent)"""
    )
