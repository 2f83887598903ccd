"""How the files that a run has left are read into fields, and which values count as times."""

import contextlib
import dataclasses
import datetime
import gzip
import io
import json
import os
import pickle
import random
import sqlite3
import struct
import tarfile
import time
import zlib

import joblib
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from support.project import TESTONLY
from twinrun_results import formats, timed_code
from twinrun_results.fields import Fields
from twinrun_results.times import Times

NOW = time.time()


def clock(*values, names=()):
    """A run that read the clock at lines 1, 2 and so on."""
    readings = [("train.py", n, "time", [(n, value)]) for n, value in enumerate(values, 1)]
    process = {"pids": [4321], "readings": readings, "names": list(names)}
    return Times([process], [], (NOW, NOW + 100), ["/job"], set())


def fields_of(path, times=None, sets=()):
    fields = Fields(times or clock(), sets=sets)
    formats.read(lambda: path.open("rb"), path.stat().st_size, path.name, "", fields, str(path))
    return fields.finish()


@dataclasses.dataclass(slots=True)
class Base:
    score: object


@dataclasses.dataclass(slots=True)
class Result(Base):
    other: int = 0


@dataclasses.dataclass(frozen=True)
class Key:
    items: object


def marked(value):
    tensor = torch.tensor([value])
    tensor.unit = "m"
    return tensor


def with_attribute(value):
    module = torch.nn.Sequential(torch.nn.ReLU())
    module[0].threshold = torch.tensor([value])
    return module


def write_tar(value, path):
    with tarfile.open(path, "w:gz") as archive:
        member = tarfile.TarInfo("a.json")
        member.size, member.mtime = (
            len(data := json.dumps([value]).encode()),
            random.getrandbits(30),
        )
        archive.addfile(member, io.BytesIO(data))


def write_png(value, path):
    def chunk(kind, data):
        return (
            struct.pack(">I4s", len(data), kind) + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    dated = chunk(b"tIME", random.randbytes(7))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + dated + chunk(b"IDAT", repr(value).encode()))


def write_events(value, path):
    summary = b"\x0a\x04loss\x15" + struct.pack("<f", value)
    event = b"\x09" + random.randbytes(8) + b"\x10\x07\x2a\x0d\x0a\x0b" + summary
    path.write_bytes(struct.pack("<Q4x", len(event)) + event + bytes(4))


def unused_generators():
    own = torch.Generator()
    own.seed()
    states = [random.Random().getstate(), np.random.RandomState().get_state(), own.get_state()]
    states += [np.random.default_rng(), np.random.default_rng().bit_generator.state]
    return {"all": [*states, own.get_state().tolist()], "cuda": [*random.randbytes(8), *bytes(8)]}


RECORD = [("day", "M8[D]"), ("pair", ">f4", 2)]
WRITERS = {
    "a.json": (lambda v, p: p.write_text(json.dumps({"a": [1, {"b": v}]})), '["a"][1]["b"]'),
    "a.tsv": (lambda v, p: p.write_text(f"id\tp\n1\t{v}\n"), ", row 2, column p"),
    "a.yaml": (lambda v, p: p.write_text(f"a: 1\nb: {v}\n"), ", line 2"),
    "a.txt.gz": (
        lambda v, p: p.write_bytes(gzip.compress(b"%f" % v, mtime=random.getrandbits(30))),
        ", line 1",
    ),
    "a.tar.gz": (write_tar, '["a.json"][0]'),
    "a.png": (write_png, ""),
    "events.out.tfevents.1": (write_events, '["loss"] at step 7'),
    "a.bin": (lambda v, p: p.write_bytes(b"\0" + struct.pack("d", v)), ""),
    "cut.pkl": (lambda v, p: p.write_bytes(pickle.dumps([v])[:-1]), ""),
    "a.npz": (lambda v, p: np.savez_compressed(p, a=[1], b=[v]), '["b"]'),
    "objects.npy": (lambda v, p: np.save(p, {"w": np.full(2, v)}), '["w"]'),
    "records.pkl": (
        lambda v, p: p.write_bytes(
            pickle.dumps(np.array([(("2020-01-02", v),)], [("a", RECORD)]), 2)
        ),
        '["a"]["pair"]',
    ),
    "keys.pkl": (
        lambda v, p: p.write_bytes(pickle.dumps({np.int8(3): np.full((2, 2), v).T}, 5)),
        '["3"]',
    ),
    "ids.npy": (lambda v, p: np.save(p, np.full(624, v * 10, "uint32")), ""),
    "a.pkl": (lambda v, p: p.write_bytes(pickle.dumps({"t": torch.tensor([v])})), '["t"]'),
    "a.joblib": (
        lambda v, p: joblib.dump({"a": np.ones(9), "b": Result(np.full(3, v))}, p),
        '["b"].score',
    ),
    "packed.joblib": (lambda v, p: joblib.dump([np.ones(9), v], p, compress=3), "[1]"),
    "a.safetensors": (
        lambda v, p: save_file({"a": torch.ones(1), "b": torch.tensor(v)}, p),
        '["b"]',
    ),
    "best.pt": (lambda v, p: torch.save({"best": v, "rng": unused_generators()}, p), '["best"]'),
    "items.pkl": (lambda v, p: p.write_bytes(pickle.dumps(Key([v]))), ".items[0]"),
    "set.pkl": (lambda v, p: p.write_bytes(pickle.dumps({Key(v)})), ""),
    "masked.pkl": (
        lambda v, p: p.write_bytes(pickle.dumps(np.ma.array([random.random(), v], mask=[1, 0]))),
        "[1]",
    ),
    "token.json": (lambda v, p: p.write_text(json.dumps({"token": "ab"[v > 0.3]})), '["token"]'),
    "marked.pt": (lambda v, p: torch.save(marked(v), p), "[0]"),
    "slots.pt": (lambda v, p: torch.save(Result(torch.tensor(v)), p), ".score"),
    "module.pt": (lambda v, p: torch.save(with_attribute(v), p), ".0.threshold"),
    "labels.pt": (
        lambda v, p: torch.save(torch.full((5056,), int(v * 10), dtype=torch.uint8), p),
        "",
    ),
    "view.pt": (lambda v, p: torch.save(torch.tensor([random.random(), v])[1:], p), ""),
    "older.pt": (
        lambda v, p: torch.save([torch.tensor(v)], p, _use_new_zipfile_serialization=False),
        "[0]",
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_equal_contents_give_equal_fields_and_a_difference_is_named(tmp_path, name):
    write, expected = WRITERS[name]
    found = []
    for value in 0.25, 0.25, 0.5:
        write(value, tmp_path / name)
        found.append(fields_of(tmp_path / name))
    assert found[0] == found[1]
    assert [a["name"] for a, b in zip(found[0], found[2], strict=True) if a != b] == [expected]


def test_a_dtype_whose_state_is_cut_short_does_not_crash_the_reader(tmp_path):
    whole = pickle.dumps(np.ones(2), 2)
    (tmp_path / "a.pkl").write_bytes(cut := whole.replace(b"NNNJ", b"NJ"))
    assert cut != whole and [field["name"] for field in fields_of(tmp_path / "a.pkl")] == [""]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_is_read_all_the_same_and_alike_each_time(tmp_path, name):
    """`./dev fuzz` raises the number of tries."""
    WRITERS[name][0](0.25, path := tmp_path / name)
    sound, chance = path.read_bytes(), random.Random(name)
    for _ in range(int(os.environ.get("MUTATIONS", 20))):
        data = bytearray(sound)
        for _ in range(chance.randint(1, 4)):
            at, start = chance.randrange(len(data) + 1), chance.randrange(len(sound))
            pieces = (b"", chance.randbytes(1), b"\xff" * 4, sound[start : start + 9])
            data[at : at + chance.choice((0, 1, 1, 4))] = chance.choice(pieces)
        path.write_bytes(data)
        assert json.dumps(fields_of(path)) == json.dumps(fields_of(path)), bytes(data)


@pytest.mark.parametrize("name", ["runs.db", "runs.parquet", "runs.feather"])
def test_a_binary_table_is_read_by_its_cells_and_its_dates_are_times(tmp_path, monkeypatch, name):
    monkeypatch.syspath_prepend(TESTONLY / "checkers")
    from pyarrow import feather, parquet, table

    def cells(loss, moment):
        path = tmp_path / f"{moment} ?#{name}"
        date = datetime.datetime.fromtimestamp(moment)
        if name.endswith(".db"):
            with contextlib.closing(sqlite3.connect(path)) as database, database:
                database.execute('CREATE TABLE "my ""runs" (loss, at)')
                database.execute('INSERT INTO "my ""runs" VALUES (?, ?)', (loss, str(date)))
        else:
            write = parquet.write_table if "parquet" in name else feather.write_feather
            write(table({"loss": [loss], "at": [date]}), path)
        return {field["name"]: field.get("origin", field["digest"]) for field in fields_of(path)}

    first, other = cells(0.25, NOW + 1), cells(0.5, NOW + 3)
    assert first == cells(0.25, NOW + 2)
    (differing,) = (place for place in first if first[place] != other[place])
    assert differing.endswith(", row 1, column loss")


def test_a_pickle_runs_none_of_its_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    (tmp_path / "a.pkl").write_bytes(pickle.dumps(Trap()))
    assert len(fields_of(tmp_path / "a.pkl")) > 1 and not (tmp_path / "sprung").exists()


def test_objects_that_all_refer_to_each_other_are_each_read_once(tmp_path):
    nodes = [[] for _ in range(30)]
    for node in nodes:
        node += nodes
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(nodes))
    assert 800 < len(fields_of(tmp_path / "a.pkl")) < 1000


def test_no_data_and_no_password_is_stored_and_a_late_row_still_counts(tmp_path):
    path = tmp_path / "a.json"
    found = []
    for last in 1, 2:
        words = {f"word{number}": 31337 for number in range(3000)}
        rows = [27182] * 30_000 + [last]
        path.write_text(json.dumps({"password": last, "vocabulary": words, "z": rows}))
        found.append(fields_of(path))
    assert found[0][:-1] == found[1][:-1] and found[0] != found[1] and len(found[0]) < 22_000
    assert not [field for field in found[0] if "word" in field["name"] or "value" in field]


def test_only_a_set_that_a_library_wrote_out_may_come_in_any_order(tmp_path):
    def read(order, sets):
        (tmp_path / "a.json").write_text(json.dumps({"targets": order}))
        return fields_of(tmp_path / "a.json", sets=sets)

    assert read(["q", "v"], [["q", "v"]]) == read(["v", "q"], [["q", "v"]])
    assert read(["q", "v"], []) != read(["v", "q"], [])


def test_a_time_has_the_same_origin_in_both_runs_and_a_score_has_none(tmp_path):
    def origins(took):
        end = NOW + took
        took = end - NOW
        values = [took, round(took, 4), took * 1e3, 640 / took, took / 7, end, 4321]
        (tmp_path / "a.json").write_text(json.dumps([*values, round(took, 1), took**0.5, 0.656]))
        return [field.get("origin") for field in fields_of(tmp_path / "a.json", clock(NOW, end))]

    first = origins(12.3456789)
    assert first == origins(13.0112233) and all(first[:7]) and not any(first[7:])


def test_scores_are_almost_never_taken_for_the_same_time_in_two_runs():
    draw, agreed = random.Random(0), 0
    for _ in range(3000):
        gaps = [draw.uniform(0.5, 1) for _ in range(6)]
        digits, score = draw.randint(1, 6), draw.uniform(0.5, 1)
        labels = []
        for _ in range(2):
            moments = np.cumsum([NOW, *(gap * draw.uniform(0.98, 1.02) for gap in gaps)]).tolist()
            value = round(score * draw.uniform(0.98, 1.02), digits)
            labels.append(clock(*moments).of_number(value, 0.5 * 10**-digits))
        agreed += labels[0] is not None and labels[0] == labels[1]
    assert agreed <= 1


def test_only_dates_of_the_run_itself_are_masked():
    now = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(NOW + 1))
    text = f"{now},123 /job/a due 2001-02-03 04:05:06 id 0123abcd"
    masked, _ = clock(names=["0123abcd-0000-4000-8000-000000000000"]).of_text(text)
    assert masked == "<time> <folder>/a due 2001-02-03 04:05:06 id <name>"


def test_only_a_condition_on_the_clock_makes_a_checkpoint_timed(tmp_path):
    (tmp_path / "train.py").write_text(
        "waited = time.time() - last\n"
        "stats = dict(score=score, seconds=waited)\n"
        "if waited > 60:\n    save()\n"
        "if stats['score'] > best:\n    save()\n"
    )
    timed = [timed_code.is_by_clock([(str(tmp_path / "train.py"), line)]) for line in (4, 6)]
    assert timed == [True, False]
