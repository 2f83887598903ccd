"""What the probe records of the tensors that a script saves."""

import operator

from support.formats import read_trace


def test_each_way_of_saving_is_recorded_whichever_is_imported_first(project):
    project.write(
        "train.py",
        """
        from numpy import save, savez
        from pickle import dump
        from safetensors.torch import save_file
        import torch
        w = torch.ones(3, requires_grad=True)
        w.sum().backward()
        w.data -= w.grad
        save("list", [0.5, 1.5]), savez("several", [1], named=[2])
        save_file({"w": w}, "w.safetensors")
        dump([w], open("w.pickle", "wb"))
    """,
    )
    assert project.check("IDENTICAL")["coverage"]["outputs"] == 5


def test_any_array_that_numpy_saves_is_in_the_trace(project):
    project.script("""
        import numpy as np
        train(1)
        for x in 0, 0, 1:
            np.save("dict", {"w": np.full(2, x), "time": time.time()})
            np.save("records", np.array([(1, x)], dtype=[("n", "i1"), ("w", "f4")]))
            np.save("long", np.longdouble([1]) + x * np.finfo(np.longdouble).eps)
    """)
    project.check("IDENTICAL", "--parallel")
    saves = [record.entries for record in read_trace(project.traces()[0]) if record.kind == "save"]
    assert saves[:3] == saves[3:6] and all(map(operator.ne, saves[:3], saves[6:]))


def test_stopping_early_pairs_dated_saves_and_warns_of_the_rest(project):
    project.script("""
        first = first_run()
        def save(step):
            if step == 2:
                torch.save(torch.tensor(first and "unequal" in sys.argv), f"{time.time()}.pt")
                first and torch.save(torch.ones(2), "lone.pt")
        train(9, each=save)
    """)
    (warning,) = project.check("IDENTICAL", "--steps", 4, "--parallel")["warnings"]
    assert "lone.pt has no counterpart" in warning
    (project.marks / "first").unlink()
    report = project.check("DIVERGED", "--steps", 4, command=("python", "train.py", "unequal"))
    assert report["divergence"]["component"] == "OUTPUT"
