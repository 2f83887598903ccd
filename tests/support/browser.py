"""Chromium, driven through Selenium."""

import contextlib
import sys

from support.project import TESTONLY, free_port, program

FLAGS = (
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1200,900",
)


@contextlib.contextmanager
def chromium():
    sys.path.append(str(TESTONLY / "checkers"))
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")

    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS:
        options.add_argument(flag)
    service = webdriver.ChromeService(program("chromedriver"), port=free_port())
    with webdriver.Chrome(options, service) as browser:
        yield browser


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def text_of(browser):
    """With what is folded."""
    return browser.execute_script("return document.querySelector('main').textContent")


def emulate(browser, width=1200, scheme="light", media="screen"):
    size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media, "features": features})
