"""Keeps a script's own trackers from publishing an audit's runs.

The worker sets the variables that put trackers offline, and this deals with the scripts that
overrule them. A tracker whose variable the job's spec sets is left alone.
"""

import functools
import os
from types import ModuleType
from typing import Any

from twinrun_probe.interpreter.patches import Function, Imports


def _wandb_init(observe: Function, original: Function) -> Function:
    def init(*args: Any, mode: str | None = None, **kwargs: Any) -> Any:
        if mode not in ("offline", "disabled"):
            observe("NOT_PUBLISHED", subject="Weights & Biases")
            mode = "offline"
        return original(*args, mode=mode, **kwargs)

    return init


def _wandb_use_artifact(_original: Function) -> Function:
    """An offline run refuses to fetch one, and the public API fetches it without a record."""

    def use_artifact(
        self: Any, artifact_or_name: Any, type: str | None = None, *_args: Any, **_kwargs: Any
    ) -> Any:
        import wandb

        if not isinstance(artifact_or_name, str):
            return artifact_or_name
        project = {name: getattr(self._settings, name) for name in ("entity", "project")}
        api = wandb.Api({name: value for name, value in project.items() if value})
        return api.artifact(artifact_or_name, type=type)

    return use_artifact


def _comet_experiment(observe: Function, original: Function) -> Function:
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("disabled"):
            observe("NOT_PUBLISHED", subject="Comet")
        original(self, *args, **{**kwargs, "disabled": True})

    return __init__


def _mlflow_store(observe: Function, own_store: str | None, original: Function) -> Function:
    def _get_store(store_uri: Any = None, *args: Any, **kwargs: Any) -> Any:
        import mlflow

        uri = str(store_uri or mlflow.get_tracking_uri())
        # A store in a file is one more of the files that a run cannot really change.
        if uri.startswith("databricks") or (
            "://" in uri and not uri.startswith(("file", "sqlite"))
        ):
            observe("NOT_PUBLISHED", subject="MLflow")
            store_uri = own_store
        return original(store_uri, *args, **kwargs)

    return _get_store


def _hub(observe: Function, module: ModuleType) -> None:
    from concurrent.futures import Future

    def repository(repo_id: str) -> Any:
        observe("NOT_PUBLISHED", subject="the Hugging Face Hub")
        return module.RepoUrl(repo_id if "/" in repo_id else f"twinrun/{repo_id}")

    def create_repo(_api: Any, repo_id: str, *_args: Any, **_kwargs: Any) -> Any:
        return repository(repo_id)

    def commit(_api: Any, repo_id: str, *_args: Any, **kwargs: Any) -> Any:
        address = f"{module.constants.ENDPOINT}/{repository(repo_id).repo_id}/commit/{'0' * 40}"
        result = module.CommitInfo(
            commit_url=address, commit_message="", commit_description="", oid="0" * 40
        )
        future: Future[Any] = Future()
        future.set_result(result)
        return future if kwargs.get("run_as_future") else result

    uploads = ("create_commit", "upload_file", "upload_folder", "upload_large_folder")
    for name, stand_in in {"create_repo": create_repo, **dict.fromkeys(uploads, commit)}.items():
        if hasattr(module.HfApi, name):
            setattr(module.HfApi, name, stand_in)
            setattr(module, name, getattr(module.api, name))


def install(imports: Imports, given: list[str], observe: Function) -> None:
    """`given` are the names of the spec's variables, and `observe` is the link's."""
    if "WANDB_MODE" not in given:
        imports.wrap("wandb.sdk.wandb_init", "init", functools.partial(_wandb_init, observe))
        imports.wrap("wandb.sdk.wandb_run", "Run.use_artifact", _wandb_use_artifact)
    if "COMET_START_ONLINE" not in given:
        disable = functools.partial(_comet_experiment, observe)
        imports.wrap("comet_ml._online", "Experiment.__init__", disable)
    if "MLFLOW_TRACKING_URI" not in given:
        redirect = functools.partial(_mlflow_store, observe, os.environ.get("MLFLOW_TRACKING_URI"))
        for part in ("_tracking_service", "_model_registry"):
            imports.wrap(f"mlflow.tracking.{part}.utils", "_get_store", redirect)
    imports.when_imported("huggingface_hub.hf_api", functools.partial(_hub, observe))
