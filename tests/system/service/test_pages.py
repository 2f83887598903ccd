"""The web pages in a real browser, and the report in its other forms."""

import csv
import io
import json
from urllib.parse import urlsplit

import pytest

from support.audits import JOBS, MARKUP, SECRET
from support.browser import chromium, emulate, find, text_of
from support.project import PATIENCE, wait_for

pytestmark = pytest.mark.xdist_group("audited")


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def site(project, audited, browser):
    """The address of a server with a copy of the jobs, to which the browser has signed in."""
    assert audited.run("backup", project.home).returncode == 0
    project.serve()
    address = "http://" + (project.home / "service/http-address").read_text().strip()
    browser.get(address + "/workers")
    find(browser, "[name=token]")[0].send_keys(project.token("viewer") + "\n")
    wait_for(lambda: browser.current_url == address + "/workers")
    yield address
    browser.get("about:blank")
    assert browser.get_log("browser") == []


def links(browser):
    return browser.execute_script("return [...document.links].map(link => link.href)")


def titles(browser, selector="h2"):
    return [part.get_attribute("textContent") for part in find(browser, selector)]


def listed(browser):
    script = "return [...document.querySelectorAll('td:first-child')].map(cell => +cell.innerText)"
    return browser.execute_script(script)


def test_every_page_shows_markup_as_text_hides_secrets_and_fits_a_phone(site, project, browser):
    project.start("worker")
    wait_for(lambda: project.json("workers")["workers"])
    emulate(browser, width=390)
    waiting, seen = [site + "/"], {}
    while waiting:
        browser.get(address := waiting.pop())
        seen[address.removeprefix(site)] = text_of(browser)
        assert not find(browser, "img, main script") and SECRET not in browser.page_source, address
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 390, address
        for link in links(browser):
            assert link.startswith(site)
            is_new = link.removeprefix(site) not in seen and link not in waiting
            if is_new and "/report." not in link and ("?run=" not in link or "/jobs/1/" in link):
                waiting.append(link)
    emulate(browser)
    pages = {f"/jobs/{job}{page}" for job in JOBS.values() for page in ("", "/logs")}
    assert pages | {"/workers", "/compare", "/jobs/2/history"} <= set(seen)
    assert all(MARKUP in seen[path] for path in pages | {"/", "/jobs/2/history"})
    assert "<script>alert(2)</script>" in seen["/jobs/1"]
    assert "Machine" in seen["/workers"]


def test_each_report_has_the_parts_of_its_kind(site, audited, browser):
    browser.get(f"{site}/jobs/{JOBS['diverged']}")
    assert find(browser, "h1")[0].text.startswith("DIVERGED at step 12")
    assert titles(browser)[0] == "Cause and fix" and {"Coverage", "Logs"} < set(titles(browser))
    (line,) = find(browser, "pre .marked")
    assert int(line.get_attribute("data-number")) == audited.line_of("default_rng")
    assert len(find(browser, ".plot")) == 2 and "12" in find(browser, ".plot .note")[0].text
    assert any(MARKUP in row for row in titles(browser, ".map .rows span"))
    # Each step's values show under the pointer.
    readout = find(browser, ".readout")[11]
    assert not find(readout, "text")[0].is_displayed()
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", readout)
    box = browser.execute_script("return arguments[0].getBoundingClientRect()", readout)
    pointer = {"type": "mouseMoved", "x": box["x"] + box["width"] / 2, "y": box["y"] + 50}
    browser.execute_cdp_cmd("Input.dispatchMouseEvent", pointer)
    assert find(readout, "text")[0].text == "step 12"

    browser.get(f"{site}/jobs/{JOBS['resume']}")
    marks = " ".join(titles(browser, ".plot .note"))
    assert "kill" in marks and "checkpoint" in marks
    assert {"restored", "lost"} == set(titles(browser, "td.identical, td.diverged"))

    browser.get(f"{site}/jobs/{JOBS['seeds']}")
    assert len(find(browser, ".band")) == 2 and len(find(browser, ".rows .interval")) == 3
    assert len(find(browser, ".rows .dot")) == 9

    browser.get(f"{site}/jobs/{JOBS['diagnose']}")
    assert "Diagnosis" in titles(browser)
    browser.get(f"{site}/compare?first=1&second=2")
    assert "DIVERGED" in find(browser, "h1")[0].text and "noisy" in text_of(browser)


def test_light_dark_and_print_differ_in_colour(site, browser):
    colours = []
    for scheme, media in (("light", "screen"), ("dark", "screen"), ("dark", "print")):
        emulate(browser, scheme=scheme, media=media)
        colours.append(find(browser, "body")[0].value_of_css_property("color"))
    emulate(browser)
    assert colours[0] == colours[2] != colours[1]


def test_the_list_is_searched_by_keyboard_paged_and_live(site, project, browser):
    browser.get(site)
    find(browser, "[name=search]")[0].send_keys("ONERROR\t\t\tdiverged\t\n")
    wait_for(lambda: "verdict=diverged" in browser.current_url)
    assert listed(browser) == [JOBS["baseline"], JOBS["diverged"]]

    browser.get(site)
    project.write("job.yaml", "command: ls")
    for _ in range(45):
        project.run("submit", "--detach", "job.yaml")
    wait_for(lambda: listed(browser) == list(range(53, 3, -1)))
    browser.get(next(link for link in links(browser) if "before=" in link))
    assert listed(browser) == [3, 2, 1]

    browser.get(site + "/jobs/53")
    assert "no worker" in text_of(browser)
    project.run("cancel", 53)
    wait_for(lambda: "INCONCLUSIVE" in text_of(browser) and not find(browser, "[data-live]"))


def test_signing_out_or_revoking_the_token_ends_a_session(site, project, browser):
    browser.get(site + "/jobs/1")
    cookie = {"Cookie": "; ".join(f"{c['name']}={c['value']}" for c in browser.get_cookies())}
    assert browser.execute_script("return document.cookie") == ""
    assert project.fetch("/", headers=cookie).status == 200
    find(browser, ".bar button")[0].click()
    wait_for(lambda: browser.current_url == site + "/sign-in")
    assert project.fetch("/", headers=cookie).status == 303

    find(browser, "[name=token]")[0].send_keys(project.token("submitter") + "\n")
    wait_for(lambda: browser.current_url == site + "/")
    project.run("token", "revoke", "a-submitter")
    wait_for(lambda: "/sign-in" in browser.current_url)


def test_requests_from_other_sites_and_for_other_hosts_are_refused(project):
    project.serve()
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    body = "token=" + project.token("viewer")

    def sign_in(path="/sign-in", **headers):
        return project.fetch(path, method="POST", body=body, headers=form | headers)

    assert sign_in(Host="rebound.invalid").status == 421
    assert sign_in(Origin="http://other.invalid").status == 403
    assert sign_in(**{"Sec-Fetch-Site": "same-site"}).status == 403
    for target in ("//other.invalid", "/%5Cother.invalid", "http://other.invalid", "/%0d%0aA:b"):
        assert sign_in(f"/sign-in?next={target}").headers["Location"] == "/"
    cookie = {"Cookie": sign_in().headers["Set-Cookie"].partition(";")[0]}
    policy = project.fetch("/", headers=cookie).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert project.fetch("/jobs/1", method="POST", body="", headers=cookie).status == 405
    missing = project.fetch("/jobs/%3Cb%3E", headers=cookie)
    assert missing.status == 404 and "<b>" not in missing.text


def test_show_open_lets_one_browser_in_with_no_server_running(audited, browser):
    audited.env["BROWSER"] = "true"
    showing = audited.start("show", JOBS["diverged"], "--open")
    link = showing.stdout.readline().strip()
    assert urlsplit(link).hostname == "127.0.0.1"
    browser.get(link)
    assert "DIVERGED" in find(browser, "h1")[0].text and browser.get_log("browser") == []
    browser.delete_all_cookies()
    for address in (link, link.partition("/sign-in")[0] + "/jobs/1"):
        browser.get(address)
        assert find(browser, "h1")[0].text == "This link has been used"
    assert all("403" in entry["message"] for entry in browser.get_log("browser"))
    showing.terminate()
    assert showing.wait(PATIENCE) == 0


@pytest.mark.parametrize("kind", JOBS)
def test_a_report_saves_in_each_form(audited, browser, tmp_path, kind):
    saved = {}
    for form in ("html", "md", "csv", "json"):
        assert audited.run("show", JOBS[kind], "-o", tmp_path / f"a.{form}").returncode == 0
        saved[form] = (tmp_path / f"a.{form}").read_text()
        assert SECRET not in saved[form]
    report = json.loads(saved["json"])
    browser.get((tmp_path / "a.html").as_uri())
    assert titles(browser, "h1")[0].replace(":", "") == report["headline"].replace(":", "")
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert links(browser) == browser.get_log("browser") == []
    assert saved["md"].startswith("## " + report["headline"][:8])
    rows = list(csv.DictReader(io.StringIO(saved["csv"])))
    assert [row["value"] for row in rows if row["field"] == "verdict"] == [report["verdict"]]
