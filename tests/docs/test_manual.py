"""Runs what the manual shows, and checks its links and flags."""

import re
import sys
import textwrap

import pytest

from support.isolation import run_isolated
from support.project import ROOT

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# The reader's own script.
TRAIN = """
    rate = float(sys.argv[2]) if sys.argv[1:] else 0.01
    model = Line()
    done = model.load("last.pt")["done"] if os.path.exists("last.pt") else 0
    for step in range(done + 1, 201):
        model.step(step % 7 * rate * 10)
        if step % 50 == 0:
            model.save("last.pt", done=step)
"""
# For a page that checks a file of weights.
SAVE_WEIGHTS = "torch.save(train(3).state_dict(), 'model.pt')"
# What a page's Python takes for granted, and what shows that it has done its job.
AROUND = {
    "resume.md": (
        """
        import torch
        model, loss_of = torch.nn.Linear(4, 1), torch.nn.MSELoss()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        loader = torch.utils.data.DataLoader([(torch.rand(4), torch.rand(1))] * 5)
        """,
        "assert open('ckpt/step-00000050.pt')",
    ),
    "formats.md": (
        "",
        f"""
        import sys; sys.path.append({str(ROOT / "tests")!r})
        from support import formats
        assert digest(bytes(100_000)) == formats.digest(bytes(100_000))
        """,
    ),
    "api.md": ("", "test_training_repeats(); assert report and client"),
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def with_blocks(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)])


@with_blocks("sh")
def test_the_commands_succeed(project, page):
    if "--weights" in "".join(blocks(page, "sh")):
        project.script(SAVE_WEIGHTS)
    else:
        project.tiny_script(TRAIN)
    # A reader waits for the server's first line, and gives up if it exits.
    wait = 'until [ -s "$TWINRUN_HOME/service/address" ]; do kill -0 $!; sleep 0.1; done'
    script = "".join(blocks(page, "sh")).replace("serve &\n", f"serve &\n{wait}\n")
    assert run_isolated(project, "bash", "-exc", script)


@with_blocks("python")
def test_the_python_runs(project, page):
    project.tiny_script(TRAIN)
    if page == "api.md":
        project.serve(listen=f"unix:{project.base}/twinrun.sock"), project.start("worker")
        project.env["TWINRUN_TOKEN"] = project.token("submitter")
    before, after = map(textwrap.dedent, AROUND[page])
    code = "\n".join([before, *blocks(page, "python"), after, "print('done')"])
    assert run_isolated(project, sys.executable, "-c", code).endswith("done\n")


@with_blocks("yaml")
def test_the_specs_are_accepted(project, page):
    (project.base / "imagenet").mkdir()
    project.serve()
    for spec in blocks(page, "yaml"):
        project.write("twinrun.yaml", spec)
        done = project.run("submit", "--detach")
        assert done.returncode == 0, done.stderr


def test_the_manual_has_every_command_and_only_real_flags(project):
    commands = re.findall(r"^  ([a-z]+)  ", project.run("--help").stdout, re.M)
    flags = {
        command: set(
            re.findall(r"^ +(?:-\w,)? +(--[a-z-]+)", project.run(command, "-h").stdout, re.M)
        )
        for command in commands
    }
    assert len(commands) > 20 and "--as-is" in flags["check"]
    manual = "\n".join(path.read_text() for path in PAGES.values())
    assert not [command for command in commands if f"twinrun {command}" not in manual]
    others = {"--api-key", "--no", "--xla"}
    assert set(re.findall(r"`(--[a-z-]+)", manual)) - set().union(others, *flags.values()) == set()
    for page in PAGES:
        for line in "".join(blocks(page, "shell")).splitlines():
            if called := re.search(r"(?:^|run |&& |-- )twinrun ([a-z]+)(.*?)(?: -- |$)", line):
                assert set(re.findall(r" (--[a-z-]+)", called[2])) <= flags[called[1]], line


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    def anchors(path):
        text = re.sub(r"^```.*?^```", "", path.read_text(), flags=re.M | re.S)
        titles = re.findall(r"^#+ (.*)", text, re.M)
        return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]

    assert page == "README.md" or f"(docs/{page})" in PAGES["README.md"].read_text()
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / (file or page)
        assert target.exists() and (not anchor or anchors(target).count(anchor) == 1), (
            file,
            anchor,
        )
