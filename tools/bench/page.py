"""How long the report of a million steps takes to open in Chromium."""

import shutil
import statistics
import sys
import time
from collections.abc import Iterator

from program import Row, Twinrun
from scale import MILLION
from selenium import webdriver
from service import serving

REPEATS = 5
FAULT = 700_001
LOADED = "return performance.getEntriesByType('navigation')[0].duration / 1000"


def opening(twinrun: Twinrun) -> Iterator[Row]:
    if not (driver := shutil.which("chromedriver")):
        print("no page was opened: that takes chromium and chromedriver on PATH")
        return
    script = (sys.executable, "long_run.py", str(MILLION), str(FAULT))
    report = twinrun.check("--as-is", "--parallel", "--to-end", "--", *script)
    options = webdriver.ChromeOptions()
    for flag in ("--headless", "--no-sandbox", "--no-proxy-server", "--disable-dev-shm-usage"):
        options.add_argument(flag)
    with (
        serving(twinrun) as service,
        webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser,
    ):
        browser.get(f"http://{service.http}/workers")
        browser.find_element("name", "token").send_keys(service.token + "\n")
        time.sleep(2)
        seconds = []
        for _ in range(REPEATS):
            browser.get(f"http://{service.http}/jobs/{report['job']}")
            seconds.append(browser.execute_script(LOADED))
        assert f"{FAULT:,}" in browser.find_element("css selector", ".plot .note").text
        size = len(browser.page_source.encode())
    print(
        f"a report of {size / 1e3:.0f} KB opens in a median of {statistics.median(seconds):.2f} s"
    )
    yield Row("opening a million steps, slowest of five", max(seconds), 1, " s")
