"""The probe with tensors on a stand-in GPU, which runs the kernel's source on the CPU."""

import json

import pytest

from support.formats import read_trace
from support.project import ROOT, TESTONLY, TORCHRUN, place

ON_GPU = f"""
    sys.path.append({str(ROOT / "tests/support/nvidia")!r})
    import pretend_gpu as gpu
"""
TRAINING = """
    model = nn.Sequential(nn.Conv2d(3, 40, 9), nn.BatchNorm2d(40), nn.Flatten(), nn.Linear(640, 30))
    model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), foreach=False)
    def step(rows=4):
        optimizer.zero_grad()
        model(torch.randn(rows, 3, 12, 12).transpose(2, 3)).square().mean().backward()
        optimizer.step()
"""
AS_A_CUDA_BUILD = """
    import sys, types
    sys.modules["torch.version"] = version = types.ModuleType("torch.version")
    vars(version).update(__version__="2.13.0", cuda="13.0", hip=None, xpu=None, rocm=None)
    vars(version).update(debug=False, git_version="")
"""


@pytest.fixture
def gpu(project):
    project.env |= {"LD_LIBRARY_PATH": str(TESTONLY), "STAND_IN_CUDA": "eager"}
    return project


def values_in(project, run):
    (trace,) = project.traces(run)
    records = read_trace(trace)
    return [[entry for entry in record.entries if "cuda" not in entry.name] for record in records]


def test_a_gpu_gives_the_trace_of_a_cpu_with_few_launches_and_no_waiting(gpu):
    gpu.script(
        "\n    if on_gpu := first_run():"
        + ON_GPU.replace("\n    ", "\n        ")
        + TRAINING
        + """
    step()
    before = on_gpu and gpu.counts()
    for rows in (4, 4, 3, 4):
        step(rows)
    if on_gpu:
        import json
        print(json.dumps({key: (count - before[key]) / 4 for key, count in gpu.counts().items()}))
    torch.save(model.state_dict(), "model.pt")
    """
    )
    report = gpu.check("IDENTICAL", "--enforce")
    assert report["warnings"] == []
    on_gpu, on_cpu = values_in(gpu, "twin-1.1"), values_in(gpu, "twin-2.1")
    assert on_gpu == on_cpu and len(on_gpu) == 8
    assert any(e.name == "torch.cuda:0" for e in read_trace(gpu.traces()[0])[1].entries)
    assert report["runs"][0]["weights_sha256"] == report["runs"][1]["weights_sha256"]
    # One launch for the input, one for the loss, and two for the state.
    tensors = sum(entry.dtype not in ("bytes", "float64") for entry in on_gpu[2])
    per_step = {"launches": 4, "waits": 0, "bytes": 16 * tensors, "copies": 0}
    assert json.loads(gpu.run("logs").stdout) == per_step


@pytest.mark.parametrize(
    ("mode", "reason"),
    [
        ("faulty", "known bytes differs from the CPU's"),
        ("too-old", "cannot load the kernel: CUDA_ERROR_NO_BINARY_FOR_GPU"),
    ],
)
def test_a_gpu_that_fails_its_check_is_read_through_the_host(gpu, mode, reason):
    gpu.env["STAND_IN_CUDA"] = mode
    gpu.script(ON_GPU + "    train(4, batch=lambda n: torch.ones(2, 4) + (n == 3 and first_run()))")
    report = gpu.check("DIVERGED")
    assert place(report) == (3, "INPUT", "args[0]")
    (warning,) = report["warnings"]
    assert "cuda:0 were copied to the host" in warning and reason in warning


def test_a_cause_is_found_from_digests_on_the_gpu(gpu):
    gpu.script(
        ON_GPU + "    train(4, batch=lambda n: torch.ones(2, 4) * (n < 3 or time.time() % 1))"
    )
    report = gpu.explain()
    assert [(kind, confirmed) for kind, _, confirmed in gpu.causes(report)] == [("CLOCK", True)]


def test_a_captured_optimizer_step_is_refused_by_name(gpu):
    gpu.script(
        ON_GPU
        + TRAINING
        + """
    step()
    gpu.capturing, before = True, gpu.counts()
    step()
    assert gpu.counts() == before
    gpu.capturing = False
    """
    )
    obstacle = gpu.check("INCONCLUSIVE")["obstacle"]
    assert obstacle["kind"] == "KIND_UNSUPPORTED"
    assert obstacle["summary"].endswith(f"CUDA graph at train.py:{gpu.line_of('optimizer.step')}")


def test_with_side_streams_inputs_are_protected_and_idle_modules_wait_for_the_end(gpu):
    gpu.script(
        ON_GPU
        + """
    import contextlib
    with contextlib.suppress(RuntimeError, AssertionError):  # There is no device to make it on.
        torch.cuda.Stream()
    average, first = nn.Linear(4, 1), first_run()
    train(3, each=lambda step: average.bias.data.add_(first and step == 2))
    # Each batch, and the first output, which no backward pass is yet known to reach.
    assert len(gpu.protected) == 4
    """
    )
    report = gpu.check("DIVERGED")
    assert report["divergence"]["after_last_step"] and report["divergence"]["name"].endswith(
        ".bias"
    )
    assert any("side stream" in skipped for skipped in report["coverage"]["skipped"])


def test_a_switch_to_any_kind_of_stream_is_noticed(gpu):
    gpu.script("""
        import contextlib
        from twinrun_probe.attach import current_session
        gpus = current_session().frameworks[0].tensors.gpus
        def enter(stream):
            with stream:
                pass
        for switch in (enter, torch.cuda.set_stream, torch.accelerator.set_stream):
            for number in (0, 3):
                gpus.has_side_streams = False
                with contextlib.suppress(Exception):  # There is no device to switch.
                    switch(torch.Stream(stream_id=number, device_index=0, device_type=1))
                assert gpus.has_side_streams == (number != 0), switch
        train(1)
    """)
    gpu.check("IDENTICAL")


def test_a_forked_child_can_save_what_is_on_the_host(gpu):
    gpu.script(
        ON_GPU
        + """
    import numpy
    train(2)
    if os.fork() == 0:
        numpy.save("rows.npy", numpy.ones(3))
        os._exit(0)
    assert os.wait()[1] == 0
    """
    )
    assert gpu.check("IDENTICAL")["coverage"]["outputs"] == 1


def test_a_ranks_own_gradients_are_read_together_and_before_they_are_averaged(gpu):
    gpu.script(
        """
    torch.distributed.init_process_group("gloo")
    net = nn.Sequential(*(nn.Linear(4, 4) for _ in range(10)))
    model = nn.parallel.DistributedDataParallel(net)
    faulty = torch.distributed.get_rank() == 1 and first_run()
    net[0].bias.register_hook(lambda gradient: gradient + (faulty and step == 3))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, foreach=False)"""
        + ON_GPU
        + """
    for step in range(1, 5):
        before = gpu.counts()["launches"]
        optimizer.zero_grad()
        model(torch.ones(2, 4)).square().mean().backward()
        optimizer.step()
    assert (launches := gpu.counts()["launches"] - before) == 4, launches
    torch.distributed.destroy_process_group()
    """
    )
    report = gpu.check("DIVERGED", command=(*TORCHRUN, "train.py"))
    assert place(report) == (3, "GRADIENT", "Sequential.0.bias before the ranks averaged it")
    assert report["divergence"]["rank"] == 1 and not any("crashed" in w for w in report["warnings"])


def test_a_gpu_whose_memory_is_full_is_still_recorded(gpu):
    gpu.env["STAND_IN_CUDA"] = "full"
    gpu.script(ON_GPU + "    train(4, batch=lambda n: torch.ones(2, 4) + (n == 3 and first_run()))")
    report = gpu.check("DIVERGED")
    assert place(report) == (3, "INPUT", "args[0]") and report["warnings"] == []


def test_what_frameworks_do_on_a_gpu_costs_no_memory_coverage_or_verdict(gpu):
    gpu.script(
        """
    import contextlib, weakref
    from twinrun_probe.attach import current_session
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))"""
        + ON_GPU
        + """
    # FSDP drops the gradient of a unit's flat parameter as soon as it is reduced.
    flat, dropped = model[1].weight, []
    flat._is_flat_param = True
    def reduce(_):
        if flat.grad is not None:
            whole, flat.grad = weakref.ref(flat.grad), flat.grad.clone()
            dropped.append(whole() is None)
    model[0].weight.register_hook(reduce)
    train(3, model)
    assert dropped == [True] * 3

    # Lightning makes a stream just to build DDP in.
    with contextlib.suppress(RuntimeError, AssertionError):
        exec("torch.cuda.Stream()", {"torch": torch, "__name__": "lightning.fabric.strategies.ddp"})
    assert not current_session().frameworks[0].tensors.gpus.has_side_streams

    # The state of a GPU's generator is its seed and its offset.
    state = torch.tensor(list(os.urandom(8) + bytes(8)), dtype=torch.uint8)
    torch.save({"cuda_rng_state": state}, "a.pt")
    """
    )
    gpu.check("IDENTICAL")


def test_a_run_whose_torch_cannot_use_its_gpu_gets_no_verdict(gpu):
    gpu.env["STAND_IN_GPUS"] = "L4"
    gpu.write("user/usercustomize.py", AS_A_CUDA_BUILD)
    gpu.env["PYTHONPATH"] = str(gpu.folder / "user")
    gpu.script("train(2, nn.Linear(4, 1).to('cuda' if torch.cuda.is_available() else 'cpu'))")
    assert gpu.check("INCONCLUSIVE", "--gpus", 1)["obstacle"]["kind"] == "KIND_WRONG_DEVICE"
    assert "found no GPU" in " ".join(gpu.check("IDENTICAL")["warnings"])


def test_a_record_keeps_no_snapshot_of_a_model_whose_dropout_is_cudnns(gpu):
    gpu.script(
        """
    from twinrun_probe.frameworks.torch.snapshots.keeping import has_hidden_dropout
    models = [nn.Sequential(nn.GRU(2, 2, *rest)) for rest in ((2, True, False, 0.1), (2,))]
    assert not has_hidden_dropout(models[0])"""
        + ON_GPU
        + "    print([has_hidden_dropout(model) for model in models])"
    )
    gpu.check("INCONCLUSIVE")
    assert gpu.run("logs").stdout == "[True, False]\n"
