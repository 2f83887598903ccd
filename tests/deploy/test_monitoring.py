"""The metrics, the log and deploy/monitoring, with a real Prometheus."""

import fcntl
import http.client
import json
import re
import subprocess
import sys
import urllib.parse
from pathlib import Path

import yaml

from support.project import ROOT, free_port, program, wait_for

MONITORING = ROOT / "deploy/monitoring"


def promtool(*words, text=None):
    done = subprocess.run([program("promtool"), *words], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_metrics_and_the_log_tell_what_happened(project):
    project.serve()
    token = project.token("viewer")
    project.write("job.json", json.dumps({"command": "sleep 1000", "name": "private"}))
    project.run("submit", "--detach", "job.json")
    wait_for(lambda: project.samples(token)["twinrun_queued_runs"] == 2)
    assert project.samples(token)["twinrun_unservable_jobs"] == 1
    doomed = project.start("worker", "--slots", 3)
    wait_for(lambda: project.samples(token)['twinrun_slots{state="busy"}'] == 1)
    assert project.samples(token)['twinrun_slots{state="free"}'] == 2
    doomed.kill()
    doomed.wait()
    project.hurry(lambda: project.events("run_lost"))
    project.run("cancel", 1)
    project.start("worker")
    project.tiny_script("train(9, batch=lambda step: 0.1 + (sys.argv[1:] and first_run() or 0))")
    reports = [
        project.check("IDENTICAL"),
        project.check("DIVERGED", command=("python", "train.py", "noisy")),
    ]

    now = project.samples(token)
    component = reports[1]["divergence"]["component"].lower()
    expected = {
        'twinrun_jobs_submitted_total{audit="check"}': 3,
        'twinrun_jobs_ended_total{audit="check",verdict="identical"}': 1,
        'twinrun_jobs_ended_total{audit="check",verdict="diverged"}': 1,
        'twinrun_jobs_ended_total{audit="check",verdict="inconclusive"}': 1,
        'twinrun_jobs_ended_total{audit="seeds",verdict="identical"}': 0,
        f'twinrun_divergences_total{{component="{component}"}}': 1,
        "twinrun_lost_leases_total": 1,
        "twinrun_steps_total": sum(run["steps"] for report in reports for run in report["runs"]),
        "twinrun_queue_wait_seconds_count": 5,
        "twinrun_recorder_overhead_ratio_count": 4,
        "twinrun_open_jobs": 0,
        "twinrun_workers": 1,
        'twinrun_rpcs_total{code="OK",method="SubmitJob"}': 3,
    }
    assert {name: now[name] for name in expected} == expected
    text = project.fetch("/metrics", token).text
    promtool("check", "metrics", text=text)
    documented = set(re.findall(r"`(twinrun_\w+)`", (ROOT / "docs/service.md").read_text()))
    assert set(re.findall(r"# TYPE (\w+)", text)) == documented
    verdicts = [event["verdict"] for event in project.events("job_ended")]
    assert verdicts == ["INCONCLUSIVE", "IDENTICAL", "DIVERGED"]
    assert "private" not in text + (project.base / "events").read_text()


def test_a_log_that_nobody_reads_does_not_stop_the_service(project):
    server = project.start("serve", "--listen", "127.0.0.1:0")
    assert "serving" in server.stderr.readline()
    fcntl.fcntl(server.stdout, fcntl.F_SETPIPE_SZ, 4096)
    project.env["TWINRUN_SERVER"] = (project.home / "service/address").read_text().strip()
    project.start("worker")
    project.tiny_script("train(1)")
    project.check("IDENTICAL")
    assert project.samples(project.token("viewer"))["twinrun_log_lines_dropped_total"] > 0


def test_prometheus_scrapes_over_tls_and_each_rule_and_panel_finds_its_series(project):
    certificate, key = project.base / "certificate.pem", project.base / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [Path(sys.base_prefix) / "bin/openssl", *request.split(), "-out", certificate]
    subprocess.run([*command, "-keyout", key], check=True, capture_output=True)
    project.serve("--tls-cert", certificate, "--tls-key", key)
    config = yaml.safe_load((MONITORING / "prometheus.yaml").read_text())
    config["global"] = dict.fromkeys(config["global"], "200ms")
    config["rule_files"] = [str(MONITORING / name) for name in config["rule_files"]]
    job = config["scrape_configs"][0]
    job["tls_config"]["ca_file"] = str(certificate)
    job["authorization"]["credentials_file"] = str(project.write("token", project.token("viewer")))
    address = (project.home / "service/http-address").read_text().strip()
    job["static_configs"][0]["targets"] = [address.removeprefix("https://")]
    file = project.write("prometheus.yaml", yaml.safe_dump(config))
    promtool("check", "config", file)
    own = f"127.0.0.1:{free_port()}"
    flags = (f"--web.listen-address={own}", f"--storage.tsdb.path={project.base}/series")
    project.start_other(program("prometheus"), f"--config.file={file}", *flags)

    def query(text):
        link = http.client.HTTPConnection(own)
        try:
            link.request("GET", "/api/v1/query?" + urllib.parse.urlencode({"query": text}))
            answer = link.getresponse()
            assert answer.status in (200, 503), answer.read()
            return answer.status == 200 and json.load(answer)["data"]["result"]
        except ConnectionRefusedError:
            return None
        finally:
            link.close()

    wait_for(lambda: query("count_over_time(twinrun_build_info[1m]) > 2"))
    for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            assert query(target["expr"].replace("$__rate_interval", "1m")), target
    for name in set(re.findall(r"twinrun_\w+", (MONITORING / "alerts.yaml").read_text())):
        assert query(name), name
    project.write("job.yaml", "command: ls")
    project.run("submit", "--detach", "job.yaml")
    wait_for(lambda: query('ALERTS{alertname="TwinrunJobsUnservable"}'))
