"""A script's own trackers publish nothing, even when it tells them to."""

import http.server
import threading

import pytest

from support.project import TESTONLY

SCRIPTS = {
    "Weights & Biases": """
        import wandb
        with wandb.init(project="mine", mode="online") as run:
            run.log({"loss": 1})
    """,
    "Comet": """
        import comet_ml
        for make in comet_ml.Experiment, lambda: comet_ml.start(online=True):
            experiment = make()
            experiment.log_metric("loss", 1)
            experiment.end()
    """,
    "MLflow": """
        import mlflow
        mlflow.set_tracking_uri(os.environ["SERVER"])
        with mlflow.start_run():
            mlflow.log_metric("loss", 1)
    """,
    "the Hugging Face Hub": """
        import huggingface_hub as hub
        repository = hub.create_repo("mine", exist_ok=True).repo_id
        hub.upload_folder(repo_id=repository, folder_path=".", run_as_future=True).result()
        hub.HfApi().upload_file(path_or_fileobj=b"1", path_in_repo="a", repo_id=repository)
    """,
}


@pytest.fixture
def requests(project):
    """The paths that are asked of a server on loopback, which stands for every tracker's."""
    paths = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            paths.append(self.path)
            self.send_error(403)

        do_GET = do_POST = do_PUT = answer

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        address = f"http://127.0.0.1:{server.server_port}"
        names = "SERVER WANDB_BASE_URL COMET_URL_OVERRIDE HF_ENDPOINT"
        project.env |= dict.fromkeys(names.split(), address)
        project.env |= dict.fromkeys(("WANDB_API_KEY", "COMET_API_KEY", "HF_TOKEN"), "a1" * 20)
        project.env |= {"PYTHONPATH": str(TESTONLY / "trackers"), "WANDB_ERROR_REPORTING": "false"}
        project.env |= {"MLFLOW_DISABLE_TELEMETRY": "true", "COMET_ERROR_TRACKING_ENABLE": "false"}
        yield paths
        server.shutdown()


@pytest.mark.parametrize("tracker", SCRIPTS)
def test_nothing_reaches_the_trackers_server(project, requests, tracker):
    project.tiny_script(SCRIPTS[tracker] + "    train(2)")
    warnings = project.check("IDENTICAL")["warnings"]
    assert warnings == [f"twinrun kept the script from publishing to {tracker}."]
    assert requests == []


def test_a_tracker_whose_variable_the_job_sets_is_left_alone(project, requests):
    project.tiny_script(SCRIPTS["MLflow"])
    project.check("INCONCLUSIVE", "--env", f"MLFLOW_TRACKING_URI={project.env['SERVER']}")
    assert any("runs/create" in path for path in requests)
