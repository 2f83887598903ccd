"""`twinrun.checkpoint` in one process."""

import argparse
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from twinrun.checkpoint import CheckpointError, Checkpoints
from twinrun.checkpoint.generators import Generators


class Noisy(torch.utils.data.Dataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return index + random.random() + np.random.rand() + self.rng.random() + torch.rand(1)


def batches(folder, stop_after=None, kind=DataLoader, **options):
    """What a loop reads over three epochs, and draws between batches, until it is stopped."""
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    data = Noisy()
    loader = kind(data, 3, shuffle=True, **options)
    other = DataLoader(data, 3, shuffle=True)
    optimizer = torch.optim.SGD([torch.zeros(1)])
    checkpoints = Checkpoints(folder, loader=loader, other=other, rng=data.rng)
    next(iter(loader))
    checkpoints.restore()
    seen = []
    for _ in range(checkpoints.epoch, 3):
        for index, pair in enumerate(zip(loader, other, strict=True), checkpoints.batch):
            seen.append((index, torch.cat(pair).tolist(), torch.rand(1).item(), random.random()))
            optimizer.step()
            if checkpoints.save() and checkpoints.step == stop_after:
                return seen
        seen.append(torch.cat(list(loader)).tolist())
    return seen


@pytest.mark.parametrize(
    "options",
    [
        lambda: {},
        lambda: {"generator": torch.Generator().manual_seed(1)},
        lambda: {"num_workers": 2, "persistent_workers": True},
        lambda: {"kind": StatefulDataLoader},
        lambda: {"kind": StatefulDataLoader, "num_workers": 2},
    ],
    ids=["plain", "own generator", "workers", "stateful", "stateful with workers"],
)
def test_a_loop_that_is_stopped_again_and_again_reads_the_same(tmp_path, options):
    pieces = [batches(tmp_path / "broken", stop, **options()) for stop in (1, 4, 6, 7, None)]
    assert [batch for piece in pieces for batch in piece] == batches(
        tmp_path / "whole", **options()
    )


def steps(checkpoints):
    return [int(path.stem.removeprefix("step-")) for path in checkpoints.paths()]


def test_every_and_keep(tmp_path):
    checkpoints = Checkpoints(tmp_path, every=3, keep=2, model=nn.Linear(1, 1))
    for _ in range(10):
        checkpoints.save()
    assert steps(checkpoints) == [6, 9]
    assert sorted(tmp_path.iterdir()) == checkpoints.paths()


@pytest.mark.parametrize(
    ("monitor", "mode", "kept"),
    [("val_loss", "auto", [1, 2, 6]), ("top1/accuracy", "auto", [1, 5]), ("x", "max", [1, 5])],
)
def test_only_the_best_is_saved_across_a_restart(tmp_path, monitor, mode, kept):
    for values in ([5, 4], [4.5, float("nan"), 6, 3]):
        checkpoints = Checkpoints(tmp_path, monitor=monitor, mode=mode)
        checkpoints.restore()
        checkpoints.step = 2 * (len(values) > 2)
        for value in values:
            checkpoints.save(metrics={monitor: torch.tensor(value)})
    assert steps(checkpoints) == kept


def test_a_forced_save_leaves_the_best(tmp_path):
    checkpoints = Checkpoints(tmp_path, monitor="loss", keep=1)
    checkpoints.save(metrics={"loss": 1})
    checkpoints.save(force=True)
    assert steps(checkpoints) == [1, 2]


def test_wrappers_are_left_out_and_weights_only_leaves_the_rest(tmp_path):
    model, other = nn.Linear(2, 2), nn.Linear(2, 2)
    scaler = torch.amp.GradScaler("cpu")
    path = Checkpoints(
        tmp_path, weights_only=True, model=nn.DataParallel(model), scaler=scaler
    ).save()
    assert list(torch.load(path, weights_only=True)["parts"]["model"]) == ["weight", "bias"]
    Checkpoints(tmp_path, weights_only=True, model=other).restore()
    assert torch.equal(other.weight, model.weight)
    with pytest.raises(CheckpointError, match=r"lacks \['scaler'\]"):
        Checkpoints(tmp_path, model=other, scaler=scaler).restore()


def test_values_come_back_and_changed_hyperparameters_warn(tmp_path):
    Checkpoints(tmp_path, hparams=argparse.Namespace(rate=1, out=tmp_path)).save(
        total=np.float64(2)
    )
    with pytest.warns(UserWarning, match="rate was 1 and is 2"):
        assert Checkpoints(tmp_path, hparams={"rate": 2, "out": tmp_path}).restore() == {"total": 2}


@pytest.mark.parametrize("damage", ["cut short", "one bit"])
def test_a_damaged_file_is_refused_with_the_last_good_one_named(tmp_path, damage):
    checkpoints = Checkpoints(tmp_path, model=nn.Linear(300, 300))
    good, bad = checkpoints.save(), checkpoints.save()
    data = bytearray(bad.read_bytes())
    data[len(data) // 2] ^= 1
    bad.write_bytes(data if damage == "one bit" else data[:-50])
    with pytest.raises(
        CheckpointError, match=f"{bad.name} is damaged.*last good one is .*{good.name}"
    ):
        checkpoints.restore()
    checkpoints.restore(good)
    assert checkpoints.step == 1


def test_what_would_not_load_safely_is_refused_and_nothing_is_lost(tmp_path):
    checkpoints = Checkpoints(tmp_path, keep=1)
    first = checkpoints.save()
    with pytest.raises(CheckpointError, match=r"weights_only=True.*Namespace"):
        checkpoints.save(settings=argparse.Namespace())
    assert list(tmp_path.iterdir()) == [first]


def test_mistakes_are_named(tmp_path):
    with pytest.raises(TypeError, match="epoch is a int"):
        Checkpoints(tmp_path, epoch=3)
    with pytest.raises(ValueError, match="Give mode"):
        Checkpoints(tmp_path, monitor="elbo")
    with pytest.raises(CheckpointError, match="'loss' is monitored"):
        Checkpoints(tmp_path, monitor="loss").save()
    torch.save({"weight": torch.ones(1)}, tmp_path / "other.pt")
    with pytest.raises(CheckpointError, match="not written by twinrun"):
        Checkpoints(tmp_path).restore(tmp_path / "other.pt")


class CudnnsGenerator(random.Random):
    """Each setting of a GPU's generator has cuDNN seed the dropout of recurrent layers anew."""

    dropout = None

    def setstate(self, state):
        super().setstate(state)
        self.dropout = None

    def mask(self):
        self.dropout = self.dropout or random.Random(self.random())
        return self.dropout.random()


def test_the_dropout_of_a_recurrent_layer_on_a_gpu_goes_on_exactly(tmp_path, monkeypatch):
    def masks(folder, steps):
        gpu = CudnnsGenerator(0)
        monkeypatch.setattr(Generators, "_all", lambda _: {"cuda:0": gpu})
        checkpoints = Checkpoints(tmp_path / folder, every=3, model=nn.Linear(1, 1))
        checkpoints.restore()
        return [(gpu.mask(), checkpoints.save())[0] for _ in range(checkpoints.step, steps)]

    masks("killed", 4)
    assert masks("killed", 8) == masks("unbroken", 8)[3:]

    # `ExactResume` undoes the draws of each validation, which draws nothing there.
    gpu = CudnnsGenerator(0)
    monkeypatch.setattr(Generators, "_all", lambda _: {"cuda:0": gpu})
    gpu.mask()
    Generators({}).set(Generators({}).get())
    assert gpu.dropout is not None
