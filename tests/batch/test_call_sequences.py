"""Random sequences of calls and changes to the inputs: no call loses a result."""

import errno
import hashlib
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from support import read_rows

from vessel_monai.batch import run, worker
from vessel_monai.batch.output_directory import OutputDirectory

NAMES = ("a", "b", "c")
EXTRAS = ("overlay", "probability")
FILE_COLUMNS = ("mask", "av_mask", *EXTRAS)
MEASUREMENT = "vessel_density_pct"
DAMAGED = b"\x89PNG"
FAULTS = ("crash", "interrupt", "disk full", "kill")


class Killed(BaseException):
    """Stands for SIGKILL between the commit of a result and the moves of its files."""


def get_path(name):
    return Path(f"drive/{name}/{name}.png")


def read_state():
    """Each photograph's row without empty cells, with the files' contents in place of paths."""
    state = {}
    for row in read_rows("out") if Path("out/results.csv").exists() else ():
        if row["input"].startswith("drive"):
            name = Path(row["input"]).stem
            assert name not in state
            state[name] = {
                column: Path("out", cell).read_bytes() if column in FILE_COLUMNS else cell
                for column, cell in row.items()
                if cell
            }
    return state


def get_result(row):
    return {k: cell for k, cell in row.items() if k not in ("status", "reason", "warnings")}


class CallSequence(RuleBasedStateMachine):
    def __init__(self, call, photographs, memoized_worker):
        super().__init__()
        self.call, self.photographs, self.worker = call, photographs, memoized_worker
        for directory in filter(Path.is_dir, list(Path().iterdir())):
            shutil.rmtree(directory)
        Path("empty").mkdir()
        self.contents = dict.fromkeys(NAMES, photographs[0])
        self.measured_masks = {}
        self.list_count = 0
        for name in NAMES:
            get_path(name).parent.mkdir(parents=True)
            get_path(name).write_bytes(photographs[0])

    @initialize(command=st.sampled_from(["segment", "analyze"]), extra=st.sampled_from(EXTRAS))
    def call_first(self, command, extra):
        self.check_call(command, ["a", "b"], "list", {extra}, None, False, None)

    @rule(name=st.sampled_from(NAMES))
    def toggle_mount(self, name):
        mounted, unmounted = get_path(name).parent, Path(f"unmounted-{name}")
        mounted.rename(unmounted) if mounted.exists() else unmounted.rename(mounted)

    @rule(name=st.sampled_from(NAMES), version=st.integers(0, 2))
    def change_input(self, name, version):
        if get_path(name).exists():
            self.contents[name] = (*self.photographs[:2], DAMAGED)[version]
            get_path(name).write_bytes(self.contents[name])

    @rule(command=st.sampled_from(["segment", "analyze", "measure"]), redo=st.booleans())
    def call_without_images(self, command, redo):
        before = read_state()
        assert self.call(command, "empty", *["--redo"] * redo) == 2
        assert read_state() == before

    @rule(redo=st.booleans())
    def measure_own_mask(self, redo):
        before, mask = read_state(), Path("out", read_rows("out")[0]["mask"])
        self.measured_masks[mask] = mask.read_bytes()
        assert self.call("measure", mask, *["--redo"] * redo) == 0
        assert read_state() == before
        assert mask.read_bytes() == self.measured_masks[mask]

    @rule(
        command=st.sampled_from(["segment", "analyze"]),
        names=st.lists(st.sampled_from(NAMES), min_size=1, unique=True),
        form=st.sampled_from(["list", "files", "directories"]),
        extras=st.sets(st.sampled_from(EXTRAS)),
        model=st.sampled_from([None, None, "bpenet"]),
        redo=st.booleans(),
        fault=st.none() | st.sampled_from(FAULTS),
    )
    def check_call(self, command, names, form, extras, model, redo, fault):
        before = read_state()
        inputs = self.prepare_inputs(names, form)
        options = [f"--{name}" for name in sorted(extras) + ["redo"] * redo]
        with pytest.MonkeyPatch.context() as patch:
            inject_fault(patch, fault)
            try:
                status = self.call(command, *inputs, *options, *["--model", model] * bool(model))
            except Killed:
                status = None
        if status is None:
            assert read_state().keys() >= before.keys()
            self.call("segment", "empty")
        after = read_state()

        for name, row in before.items():
            if name not in names or status == 2:
                assert after[name] == row
            elif "mask" in row:
                # Another model may leave other measurements undefined.
                is_same_mask = (after[name]["mask"], after[name]["model"]) == (
                    row["mask"],
                    row["model"],
                )
                kept = {c for c in row if c in (*FILE_COLUMNS, MEASUREMENT) or "visit" in c}
                assert (get_result(row).keys() if is_same_mask else kept) <= after[name].keys()
                if not self.is_readable(name) or fault in ("crash", "disk full"):
                    assert get_result(after[name]).items() >= get_result(row).items()
        if status == 2:
            is_missing = form != "list" and not all(map(os.path.exists, inputs))
            assert is_missing or (not redo and any(name in before for name in names))
        elif fault is None:
            self.check_finished_call(command, names, extras, model, status, after)
        self.check_directory(after)

    def prepare_inputs(self, names, form):
        if form != "list":
            return [get_path(name) if form == "files" else get_path(name).parent for name in names]
        self.list_count += 1
        lines = [f"path,visit{self.list_count}", *(f"{get_path(name)},{name}" for name in names)]
        Path(f"list{self.list_count}.csv").write_text("\n".join(lines))
        return [f"list{self.list_count}.csv"]

    def is_readable(self, name):
        return get_path(name).exists() and self.contents[name] != DAMAGED

    def check_finished_call(self, command, names, extras, model, status, state):
        for name in filter(self.is_readable, names):
            row = state[name]
            assert row["status"] == "ok" and "earlier result" not in row.get("warnings", "")
            assert row["model"].startswith(model or "fundus")
            assert row.keys() >= extras | ({MEASUREMENT} if command == "analyze" else set())
            assert self.find_sources(row) == {self.contents[name]}
        has_failure = any(
            state[name]["status"] == "failed" or "earlier result" in state[name].get("warnings", "")
            for name in names
        )
        assert status == has_failure

    def find_sources(self, row):
        """The inputs for which one run of the row's model gave all of its files and numbers."""
        sources = set()
        for result, outputs in self.worker.results.values():
            expected = {name: outputs.get(cell, cell) for name, cell in result.rows[0].items()}
            columns = (*FILE_COLUMNS, "model", MEASUREMENT)
            if all(expected.get(column) == row.get(column) for column in columns):
                sources |= {p for p in self.photographs if compute_hash(p) == result.input_digest}
        return sources

    def check_directory(self, state):
        assert all(self.find_sources(row) for row in state.values() if "mask" in row)
        assert all(path.read_bytes() == content for path, content in self.measured_masks.items())
        rows = read_rows("out")
        if not self.measured_masks:
            assert not any("~" in row["mask"] for row in rows)
        if measured := {row["input"] for row in rows if row.get(MEASUREMENT)}:
            assert {row["input"] for row in read_rows("out", "segments.csv")} == measured
            report = Path("out/report.html").read_text()
            assert all(f'["{row["input"]}"' in report for row in rows)


def compute_hash(content):
    return hashlib.sha256(content).hexdigest()


def inject_fault(patch, fault):
    submit_tasks, apply_moves = worker.WorkerPool._submit_tasks, OutputDirectory.apply_moves
    submissions = []

    def submit_with_fault(pool, config, tasks):
        assert read_rows("out"), "the table is present during the run"
        submissions.append(tasks)
        if fault == "crash":
            raise worker.WorkerCrashError("signal 11")
        if fault == "disk full":
            raise OSError(errno.ENOSPC, "No space left on device")
        if fault == "interrupt" and len(submissions) > 1:
            raise KeyboardInterrupt
        return submit_tasks(pool, config, tasks)

    def kill(*arguments):
        raise Killed

    def kill_before_moves(directory):
        if submissions:
            patch.setattr(run, "write_tables", kill)
            kill()
        apply_moves(directory)

    patch.setattr(worker.WorkerPool, "_submit_tasks", submit_with_fault)
    if fault == "kill":
        patch.setattr(OutputDirectory, "apply_moves", kill_before_moves)


def test_no_sequence_of_calls_loses_a_result(call, small_photographs, memoized_worker):
    run_state_machine_as_test(
        lambda: CallSequence(call, small_photographs, memoized_worker),
        settings=settings(max_examples=25, stateful_step_count=12),
    )
