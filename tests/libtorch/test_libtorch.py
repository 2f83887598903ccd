"""LibTorch programs: the reference jobs, and one with planted faults."""

import re

import pytest

from support.formats import read_trace
from support.project import TESTONLY, lost, place

PLANTED = TESTONLY / "planted"
REFERENCES = [model + dtype for model in ("mlp", "cnn", "transformer") for dtype in ("", "-bf16")]


def explain(project, fault, *flags):
    process = project.start("check", "--json", *flags, "--", PLANTED, fault)
    return project.report(process, "DIVERGED")


@pytest.mark.parametrize("name", REFERENCES)
def test_a_reference_job_learns_and_repeats_and_resumes_exactly(project, name):
    project.env["PATH"] = "/nowhere"
    report = project.check("IDENTICAL", "--reference", name, command=())
    assert (report["steps_compared"], report["warnings"]) == (48, [])
    wanted = {"INPUT", "RNG", "LOSS", "GRADIENT", "PARAMETER", "OPTIMIZER", "LEARNING_RATE"}
    assert set(report["coverage"]["components"]) >= wanted | (
        {"BUFFER"} if "cnn" in name else set()
    )
    software = report["runs"][0]["fingerprint"]["software"]
    assert software["python"] == "" and all(software["libraries"].values())
    entries = read_trace(project.traces()[0])[1].entries
    dtypes = {entry.dtype for entry in entries if entry.component == "PARAMETER"}
    assert dtypes == {"bfloat16" if "bf16" in name else "float32"}
    first, last = map(float, re.findall(r"\((.*)\)", project.run("logs").stdout))
    assert last < 0.8 * first

    project.write("job.yaml", f"audit: resume\nreference: {name}\ngpus: 0")
    report = project.report(project.start("submit", "--json", "job.yaml"), "IDENTICAL")
    assert [restart["resumed_from"] for restart in report["restarts"]] == [10, 20, 40, 20]
    assert all(restart["states"] and not lost(restart) for restart in report["restarts"])


def test_cpp_and_python_give_the_same_tensors_the_same_names_and_digests(project):
    project.check("IDENTICAL", command=[PLANTED])
    project.script(
        """
        class Linear(nn.Linear):
            def forward(self, inputs, _rounded):
                return super().forward(inputs)
        model = Linear(5, 3)
        optimizer = torch.optim.Adam(model.parameters(), 0.5)
        inputs = torch.randn(5, 9000).t()
        model(inputs, inputs.bfloat16()).sum().backward()
        optimizer.step()
        """
    )
    project.check("IDENTICAL")
    cpp, python = (
        {entry for record in read_trace(project.traces(job=job)[0])[:2] for entry in record.entries}
        for job in "12"
    )
    # The two languages' Adams differ in their arithmetic, so what follows the update may too.
    before_update = {"INPUT", "LOSS", "GRADIENT", "LEARNING_RATE"}
    alike = {
        e for e in cpp if e.component in before_update or (e.component == "PARAMETER" and e.flags)
    }
    assert len(alike) == 8 and alike <= python
    assert {entry[:3] for entry in cpp} <= {entry[:3] for entry in python}


def test_a_racing_operator_is_blamed_by_name(project):
    report = explain(project, "race", "--runs", 5)
    cause = report["cause"]
    assert (report["divergence"]["step"], len(report["causes"])) == (3, 1)
    assert (cause["op"], cause["confirmed"]) == ("planted.racy_sum.default", True)
    assert cause["input_types"] == ["float32[4000000]"] and "at::set_num_threads(1)" in cause["fix"]


def test_a_generator_that_is_never_seeded_is_named_with_and_without_the_profile(project):
    report = project.check("IDENTICAL", "--enforce", command=[PLANTED, "unseeded"])
    assert "only with twinrun's seeds" in report["headline"]
    cause = explain(project, "unseeded", "--as-is")["cause"]
    assert (cause["kind"], cause["confirmed"]) == ("KIND_UNSEEDED_GENERATOR", True)
    assert cause["fix"] == "call torch::manual_seed(0) at the top"


def test_a_value_from_outside_torch_is_traced_to_its_first_operator(project):
    report = explain(project, "random-device", "--level", "light")
    assert place(report) == (3, "LOSS", "loss")
    assert (report["cause"]["op"], report["cause"]["confirmed"]) == ("aten.mul.Scalar", False)


def test_the_last_state_is_recorded_on_return_and_on_exit(project):
    report = project.check("DIVERGED", command=[PLANTED, "after-last-step"])
    assert report["divergence"]["after_last_step"] and place(report)[2] == "Linear.bias"
    assert project.check("IDENTICAL", command=[PLANTED, "exit"])["steps_compared"] == 2


def test_an_operator_with_no_deterministic_form_does_not_end_the_audit(project):
    report = project.check("IDENTICAL", "--enforce", command=[PLANTED, "refused"])
    (warning,) = report["warnings"]
    logs = project.run(*warning.split()[-2:])
    assert "put_ does not have a deterministic" in logs.stdout + logs.stderr


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("no-audit", "KIND_NOT_ATTACHED", "needs a twinrun::Audit"),
        ("no-begin", "KIND_UNSUPPORTED", "Call BeginStep"),
    ],
)
def test_what_cannot_be_audited_is_inconclusive(project, fault, kind, words):
    obstacle = project.check("INCONCLUSIVE", command=[PLANTED, fault])["obstacle"]
    assert obstacle["kind"] == kind and words in obstacle["summary"] + obstacle["next_step"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--reference", "lstm"), "The choices are"),
        (("--reference", "mlp", "ls"), "its own command"),
    ],
)
def test_a_wrong_reference_is_refused(project, flags, words):
    done = project.run("check", *flags)
    assert done.returncode == 2 and words in done.stderr
