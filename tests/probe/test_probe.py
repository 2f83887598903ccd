"""What the probe records of real training, read back from the traces."""

import json
import os
import struct

import pytest

from support.formats import digest, read_trace
from support.project import PRELUDE, place

FLIPPING = """
    import copy
    target, odd = sys.argv[1], not first_run()
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Linear(8, 1))
    ema = copy.deepcopy(model).requires_grad_(False)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
    scaler = torch.amp.GradScaler("cpu", init_scale=4.0)

    def flip(name, tensor, bit=1):
        if odd and name == target and step == 3:
            tensor.data.view(-1).view(torch.uint8)[0] ^= bit
        return tensor

    def flipped(name, number):
        return flip(name, torch.tensor(number, dtype=torch.float64)).item()

    for step in range(1, 7):
        if scaler._growth_tracker is not None:
            flip("SCALER", scaler._growth_tracker)
        scheduler.threshold = flipped("SCHEDULER", scheduler.threshold)
        optimizer.param_groups[0]["lr"] = flipped("LEARNING_RATE", optimizer.param_groups[0]["lr"])
        loss = model(flip("INPUT", torch.randn(64, 4))).square().mean()
        optimizer.zero_grad()
        scaler.scale(flip("LOSS", loss)).backward()
        scaler.unscale_(optimizer)
        flip("GRADIENT", model[0].weight.grad)
        flip("PARAMETER", model[1].weight)
        flip("EMA", ema[3].weight)
        flip("BUFFER", model[1].running_var)
        if optimizer.state:
            flip("OPTIMIZER", optimizer.state[model[3].weight]["exp_avg_sq"], 16)
        # The generator's state is made of 8-byte fields: the third says which word is next, and
        # the words start at the fourth.
        state = torch.get_rng_state()
        flip("RNG", state[24 + 8 * state[16:24].view(torch.int64) :])
        torch.set_rng_state(state)
        scaler.step(optimizer)
        scaler.update()
        torch.save({"w": flip("OUTPUT", model[3].weight.detach().clone())}, "weights.pt")
"""


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("INPUT", (3, "INPUT", "args[0]")),
        ("RNG", (4, "RNG", "torch")),
        ("LOSS", (3, "LOSS", "loss")),
        ("GRADIENT", (3, "GRADIENT", "Sequential.0.weight")),
        ("PARAMETER", (3, "PARAMETER", "Sequential.1.weight")),
        ("EMA", (3, "PARAMETER", "Sequential@2.3.weight")),
        ("BUFFER", (3, "BUFFER", "Sequential.1.running_var")),
        ("OPTIMIZER", (3, "OPTIMIZER", "Sequential.3.weight.exp_avg_sq")),
        ("LEARNING_RATE", (3, "LEARNING_RATE", "Adam.lr")),
        ("SCHEDULER", (3, "SCHEDULER", "ReduceLROnPlateau")),
        ("SCALER", (3, "SCALER", "GradScaler.growth_tracker")),
        ("OUTPUT", (3, "OUTPUT", 'weights.pt["w"]')),
    ],
)
def test_one_flipped_bit_is_found_at_its_step_and_tensor(project, target, expected):
    project.script(FLIPPING)
    assert place(project.check("DIVERGED", command=("python", "train.py", target))) == expected


def test_every_dtype_and_layout_is_digested_as_its_row_major_bytes(project):
    project.script("""
        import json, warnings
        warnings.simplefilter("ignore")
        base = torch.randn(6, 5, 40, 30)
        dense = {
            str(dtype): (base.abs() * 9).to(dtype)
            for dtype in (torch.float64, torch.float16, torch.bfloat16, torch.float8_e4m3fn,
                          torch.float8_e5m2, torch.complex64, torch.complex128, torch.bool,
                          torch.uint8, torch.int16, torch.int64)
        }
        class Mine(torch.Tensor): pass
        dense |= {
            "channels_last": base.contiguous(memory_format=torch.channels_last),
            "strided": base[1:, ::2, :, 3], "expanded": base[0, 0, :1].expand(7, 30),
            "empty": base[:0], "scalar": base[0, 0, 0, 0], "subclass": base.as_subclass(Mine),
            "conjugate": torch.complex(base, base).conj(),
            "negated": torch.complex(base, base).conj().imag,
        }
        matrix = base[0, 0].relu()
        coo, csr = matrix.to_sparse(), matrix.to_sparse_csr()
        freed = torch.ones(9)[2:]
        freed.untyped_storage().resize_(0)
        others = {
            "coo": coo, "csr": csr, "mkldnn": matrix.to_mkldnn(), "freed": freed,
            "nested": torch.nested.nested_tensor([matrix, matrix[:2]], layout=torch.jagged),
            "meta": torch.ones(3, device="meta"),
        }
        parts = {"coo.values": coo.values(), "coo.indices": coo.indices(), "mkldnn": matrix,
                 "csr.values": csr.values(), "csr.columns": csr.col_indices(),
                 "nested._values": torch.cat([matrix, matrix[:2]])}
        model = nn.Linear(4, 1)
        for name, tensor in (dense | others).items():
            model.register_buffer(name.replace(".", "_"), tensor)
        train(3, model)

        def row_major(tensor):
            flat = tensor.resolve_conj().resolve_neg().contiguous().view(-1).view(torch.uint8)
            return flat.numpy().tobytes().hex()
        expected = {name.replace(".", "_"): row_major(t) for name, t in dense.items()}
        print(json.dumps(expected | {name: row_major(t) for name, t in parts.items()}))
    """)
    report = project.check("IDENTICAL", "--as-is")
    expected = json.loads(project.run("logs").stdout)
    for record in read_trace(project.traces()[0]):
        found = {entry.name: entry.value for entry in record.entries if entry.component == "BUFFER"}
        for name, data in expected.items():
            assert found[f"Linear.{name}"] == digest(bytes.fromhex(data)), name
    skipped = {text.rpartition(".")[2] for text in report["coverage"]["skipped"]}
    assert skipped == {"freed: it has no storage", "meta: it is on the meta device"}


LOOPS = """
    import hashlib, json
    from torch.utils.checkpoint import checkpoint
    from torch.optim import SGD, Adam, LBFGS

    def loss_of(model):
        return model(torch.randn(8, 4)).square().mean()

    def accumulation(model):
        optimizer = Adam(model.parameters())
        for index in range(1, 10):
            (loss_of(model) / 3).backward()
            model(torch.randn(2, 4))  # A preview, with gradients left on.
            if index % 3 == 0:
                optimizer.step(); optimizer.zero_grad()

    def two_optimizers(model):
        optimizers = Adam(model[0].parameters()), SGD(model[3].parameters(), lr=0.1)
        for optimizer in optimizers * 2:
            model.zero_grad(); loss_of(model).backward(); optimizer.step()

    def closure(model):
        optimizer = LBFGS(model.parameters(), max_iter=3)
        def evaluate():
            optimizer.zero_grad(); loss = loss_of(model); loss.backward()
            return loss
        for _ in range(2):
            optimizer.step(evaluate)

    def subclass(model):
        class Child(SGD):
            def step(self): return super().step()
        optimizer = Child(model.parameters(), lr=0.1)
        for _ in range(3):
            loss_of(model).backward(); optimizer.step()

    def scaler_that_skips(model):
        optimizer, scaler = SGD(model.parameters(), lr=0.1), torch.amp.GradScaler("cpu")
        for index in range(4):
            optimizer.zero_grad()
            scaler.scale(loss_of(model) * (float("inf") if index == 1 else 1)).backward()
            scaler.step(optimizer); scaler.update()

    def step_inside_backward(model):
        for weight in model.parameters():
            optimizer = SGD([weight], lr=0.1)
            weight.register_post_accumulate_grad_hook(lambda _, own=optimizer: own.step())
        for _ in range(3):
            loss_of(model).backward()

    def weights_perturbed_between_passes(model):
        optimizer = SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            loss_of(model).backward()
            model[0].weight.data += 0.01
            loss_of(model).backward()
            optimizer.step()

    def checkpointing(model):
        optimizer = SGD(model.parameters(), lr=0.1)
        for reentrant in (True, False):
            x = torch.randn(8, 4, requires_grad=True)
            checkpoint(model, x, use_reentrant=reentrant).sum().backward(); optimizer.step()

    def compiled(model):
        optimizer = SGD(model.parameters(), lr=0.1)
        fast = torch.compile(model, backend="aot_eager", fullgraph=True)
        for _ in range(3):
            loss_of(fast).backward(); optimizer.step()

    def compiled_with_its_optimizer(model):
        optimizer = SGD(model.parameters(), lr=0.1)
        def counting(graph, _inputs):
            model[3].bias.data += 1
            return graph.forward
        @torch.compile(backend=counting)
        def step():
            loss_of(model).backward(); optimizer.step()
        for _ in range(3):
            step()

    def by_hand_with_an_idle_optimizer(model):
        optimizer = SGD(model.parameters(), lr=0.1)
        train(5, model)

    import torch._dynamo
    results = {}
    for loop in (accumulation, two_optimizers, closure, subclass, scaler_that_skips,
                 step_inside_backward, weights_perturbed_between_passes, checkpointing, compiled,
                 compiled_with_its_optimizer, by_hand_with_an_idle_optimizer):
        layers = nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 1)
        model = type(loop.__name__, (nn.Sequential,), {})(*layers)
        # Each in a child process of its own, so that each has a stream to itself.
        read, write = os.pipe()
        if os.fork() == 0:
            torch.set_num_threads(1)
            loop(model)
            data = b"".join(tensor.numpy().tobytes() for tensor in model.state_dict().values())
            os.write(write, hashlib.sha256(data).hexdigest().encode())
            os._exit(0)
        assert os.wait()[1] == 0
        results[loop.__name__] = os.read(read, 64).decode()
    print(json.dumps(results))
"""


def test_each_kind_of_loop_has_its_steps_counted_and_its_bits_left_alone(project):
    project.script(LOOPS)
    report = project.check("IDENTICAL", "--as-is")
    bare = json.loads(project.bare_output())
    assert json.loads(project.run("logs").stdout) == bare
    weights = report["runs"][0]["weights_sha256"]
    assert {key.rpartition(": ")[2]: sha256 for key, sha256 in weights.items()} == bare

    traces = dict(zip(bare, map(read_trace, project.traces()), strict=True))
    assert {name: records[-1].step for name, records in traces.items()} == {
        "accumulation": 3,
        "two_optimizers": 4,
        "closure": 2,
        "subclass": 3,
        "scaler_that_skips": 3,
        "step_inside_backward": 3,
        "weights_perturbed_between_passes": 3,
        "checkpointing": 2,
        "compiled": 3,
        "compiled_with_its_optimizer": 3,
        "by_hand_with_an_idle_optimizer": 5,
    }

    def entries(loop, component):
        return [entry for entry in traces[loop][2].entries if entry.component == component]

    assert len(entries("accumulation", "INPUT")) == len(entries("accumulation", "LOSS")) == 3
    assert len(entries("step_inside_backward", "GRADIENT")) == 6
    assert entries("compiled", "PARAMETER")[0].name == "compiled.0.weight"
    assert len(entries("compiled", "INPUT")) == 1
    # The loss as the script computed it, not as the scaler enlarged it.
    assert struct.unpack_from("f", entries("scaler_that_skips", "LOSS")[1].value)[0] < 100


def test_what_training_does_not_consume_cannot_make_it_diverge(project):
    project.script("""
        import random, uuid
        import numpy as np
        noise = torch.Generator().manual_seed(os.getpid())
        unused = nn.Linear(3, 3)
        unused.weight.data.normal_(generator=noise)
        class Net(nn.Linear):
            def forward(self, *, batch): return super().forward(batch["x"])
        model = Net(4, 1)
        extra = [torch.ones(2, requires_grad=True), torch.zeros(2, requires_grad=True)]
        weights = [*model.parameters(), *extra]
        random.shuffle(weights)
        optimizer = torch.optim.Adam([{"params": [weight]} for weight in weights])
        for step in range(4):
            batch = {"x": torch.randn(2, 4), "file": str(uuid.uuid4())}
            (model(batch=batch).sum() + (extra[0] * extra[1]).sum()).backward()
            optimizer.step()
        state = {"model": model, "time": np.mean([time.time()]), "numpy": np.random.get_state()}
        torch.save(state, f"run-{uuid.uuid4()}.pt")
    """)
    report = project.check("IDENTICAL", "--as-is")
    assert report["coverage"]["outputs"] == 2
    inputs = [e.name for e in read_trace(project.traces()[0])[1].entries if e.component == "INPUT"]
    assert inputs == ['kwargs["batch"]["x"]']


def test_the_last_step_of_a_hand_written_loop_keeps_its_names_after_main_returns(project):
    project.script("train(3).bias.data += first_run()")
    assert place(project.check("DIVERGED")) == (3, "PARAMETER", "Linear.bias")


def test_a_loop_that_makes_new_tensors_at_each_step_has_steps(project):
    project.script("""
        odd, w = first_run(), torch.ones(3, requires_grad=True)
        for step in range(1, 6):
            (gradient,) = torch.autograd.grad((w * (1 + (odd and step == 4))).square().sum(), w)
            w = (w - 0.1 * gradient).detach().requires_grad_()
    """)
    assert place(project.check("DIVERGED")) == (4, "LOSS", "loss")


def test_a_fault_in_the_recorder_spares_the_training(project):
    project.script("""
        import resource, signal
        def fill_the_disk(step):
            if step == 3:
                signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
                resource.setrlimit(resource.RLIMIT_FSIZE, (1, -1))
            if step == 5:
                resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
        train(9, each=fill_the_disk)
        print("trained to the end")
    """)
    report = project.check("INCONCLUSIVE")
    assert report["obstacle"]["kind"] in ("KIND_RECORDER_FAULT", "KIND_BAD_TRACE")
    assert project.run("logs").stdout == "trained to the end\n"


@pytest.mark.skipif("SCRIPTS_PYTHON" in os.environ, reason="that Python has no scikit-learn")
def test_the_report_says_which_seeds_the_script_leaned_on(project):
    project.write("train.py", """
        import random, numpy, sklearn.utils, torch, torch._dynamo
        w = torch.randn(3, requires_grad=True)
        torch.manual_seed(1)
        torch.use_deterministic_algorithms(False)
        (w * numpy.random.rand()).sum().backward()
        w.data -= w.grad
    """)  # fmt: skip
    report = project.check("IDENTICAL", "--enforce")
    assert report["headline"] == (
        "IDENTICAL only with twinrun's seeds: the script draws from NumPy's global generator and"
        " never seeds it; it draws from torch's global generator before it seeds it at train.py:4"
    )
    assert report["profile"]["undone"] == ["SETTING_DETERMINISTIC_ALGORITHMS"]
    assert report["runs"][0]["fingerprint"]["settings"]["deterministic_algorithms"] == "False"


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("model[0].bias.data += odd", "Sequential.0.bias"),
        ("model.cycle = [model]; model[0].bias.data += odd", "Sequential.0.bias"),
        ("model[0] = nn.Linear(4, 1); model[0].bias.data += odd", "Sequential.0.bias"),
        ("model[odd].extra = nn.Parameter(torch.ones(1))", "Sequential (which tensors it has)"),
        ("ema[0].bias.data += odd", "Sequential@2.0.bias"),
        ("call_in_a_thread(ema); ema[0].bias.data += odd", "Sequential@2.0.bias"),
    ],
)
def test_a_change_to_a_local_model_after_the_last_step_is_found(project, change, name):
    project.script(f"""
        import copy, gc, threading
        def call_in_a_thread(module):
            thread = threading.Thread(target=module, args=[torch.ones(4)])
            thread.start(), thread.join()
        def main():
            model = nn.Sequential(nn.Linear(4, 1), nn.Tanh())
            ema, odd = copy.deepcopy(model), int(first_run())
            train(3, model)
            torch.save(torch.ones(1), "marker")  # Ends the last step of a hand-written loop.
            {change}
        main()
        gc.collect()
    """)
    report = project.check("DIVERGED")
    assert place(report) == (3, "PARAMETER", name) and report["divergence"]["after_last_step"]


def test_private_functions_that_torch_lacks_lower_the_coverage_and_nothing_else(project):
    # They are away while the probe looks for them, since torch itself needs them later.
    hiding = """
import sys
PATHS = '''_C.DisableTorchFunction _C._DisableTorchDispatch _C._len_torch_dispatch_stack
    _C._get_dispatch_stack_at _C._get_dispatch_mode _C._TorchDispatchModeKey _C._get_tracing_state
    _C._are_functorch_transforms_active _C._dynamo _C._autograd
    _C._current_graph_task_id _C._current_autograd_node autograd.graph._engine_run_backward
    utils._python_dispatch.TorchDispatchMode'''.split()
PRIVATE = "twinrun_probe.frameworks.torch.private"
hidden = []

def hide(event, arguments):
    if event == "import" and arguments[0] == PRIVATE:
        for path in PATHS:
            owner, _, name = f"torch.{path}".rpartition(".")
            hidden.append((sys.modules[owner], name, vars(sys.modules[owner]).pop(name)))
    elif event == "import" and hasattr(sys.modules.get(PRIVATE), "holders"):
        while hidden:
            setattr(*hidden.pop())

sys.addaudithook(hide)
"""
    noisy = "import random; train(3, batch=lambda step: torch.ones(4) * random.Random().random())"
    project.write("train.py", hiding + PRELUDE + noisy)
    report = project.explain()
    assert place(report) == (1, "INPUT", "args[0]") and report["cause"]["confirmed"]
    assert any("has no _C._current_graph_task_id" in text for text in report["coverage"]["skipped"])
