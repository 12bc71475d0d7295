import json
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from vessel_monai.cli import main
from vessel_monai.reproduction.experiments import iterate_experiments, select_experiments
from vessel_monai.reproduction.results import Result, read_results
from vessel_monai.reproduction.tables import format_tables

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def run_reproduce(monkeypatch, capsys, tmp_path):
    """Call the command's entry point in this process, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    # Typer replaces the hook; this restores it after the test.
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["vessel-monai", "reproduce", *map(str, arguments)])
        with pytest.raises(SystemExit) as raised:
            main()
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(returncode=raised.value.code, stdout=stdout, stderr=stderr)

    return run_command


def test_experiment_names_are_unique(run_reproduce):
    names = run_reproduce("--list").stdout.split()
    assert len(set(names)) == len(names) == len(list(iterate_experiments()))
    assert len(select_experiments(["bpenet-drive-ablation-*"])) == 8 + 2 * 6
    assert len(select_experiments(["frdnet-DRIVE-ablation-*"])) == 5 + 2 * 5 + 3


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["bpenet-DRVIE", "--data-dir", "."], "no experiment matches 'bpenet-DRVIE'"),
        (["bpenet-DRIVE"], "--data-dir is required"),
        (["--results", "missing.json"], "missing.json does not exist"),
        (["--results", DOCS / "reproduction.md"], "is not a valid results file"),
        (["--steps", 2, "--results", "results.json"], "--steps cannot be combined"),
    ],
)
def test_invalid_arguments_exit_with_status_2(run_reproduce, arguments, expected):
    result = run_reproduce(*arguments)
    assert result.returncode == 2
    assert expected in result.stderr


def test_tables_show_published_and_measured_scores_with_unknown_cells_empty():
    result = Result(
        experiment="frdnet-DRIVE", recipe="narrow", settings={}, commit=None, device="CPU",
        scores={"DRIVE": {"f1": 0.75, "auc": 0.5}},
    )  # fmt: skip
    markdown = format_tables({("narrow", "frdnet-DRIVE"): result})
    assert (
        "| FRD-Net, DRIVE | published | 0.8296 |  |  | 0.8311 |  |\n"
        "|  | narrow recipe | 0.7500 | 0.5000 |  |  |  |\n"
    ) in markdown
    assert "| FRD-Net, HRF |  |  |  |  |  |  |" in markdown


def format_ablations(recipe, bundle, f1_by_title):
    results = {}
    for title, f1 in f1_by_title.items():
        name = f"{bundle}-DRIVE-ablation-{title}"
        results[recipe, name] = Result(
            experiment=name, recipe=recipe, settings={}, commit=None, device="CPU",
            scores={"DRIVE": {"f1": f1}},
        )  # fmt: skip
    return format_tables(results)


def test_ablation_table_ends_with_the_f1_range_over_seeds():
    assert "seeds" not in format_ablations("narrow", "frdnet", {"unet": 0.81})
    scores = {"unet": 0.81, "unet-seed1": 0.8, "unet-seed2": 0.85, "fr": 0.5}
    markdown = format_ablations("narrow", "frdnet", scores)
    assert markdown.endswith("3 seeds has a mean of 0.8200 and a range of 0.0500.\n")


def test_seed_variation_is_reported_for_each_variant():
    scores = {"fe2": 0.8, "fe2-seed2": 0.7, "dfa": 0.6, "dfa-seed1": 0.3}
    markdown = format_ablations("paper", "bpenet", scores)
    assert "`fe2` over 2 seeds has a mean of 0.7500 and a range of 0.1000" in markdown
    assert "`dfa` over 2 seeds has a mean of 0.4500 and a range of 0.3000" in markdown
    assert "fe2-seed1" not in markdown


def test_the_time_limit_kills_running_experiments_and_starts_no_others(run_reproduce, tmp_path):
    previous_children = set(psutil.Process().children())
    result = run_reproduce("frdnet-STARE", "frdnet-HRF", "--data-dir", ".", "--time-limit", 0.01)
    assert result.returncode == 0
    assert "2 of 2 experiments unfinished" in result.stderr
    assert set(psutil.Process().children()) <= previous_children
    assert not (tmp_path / "runs/narrow-frdnet-HRF.log").exists()
    assert not (tmp_path / "runs/reproduction.json").exists()


def test_the_docs_show_the_stored_results():
    assert (
        format_tables(read_results(DOCS / "reproduction.json"))
        in (DOCS / "reproduction.md").read_text()
    )


def test_a_missing_dataset_fails_one_experiment_and_a_rerun_skips_completed_ones(
    run_reproduce, data, tmp_path
):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/STARE").symlink_to(data / "STARE")
    options = ("--data-dir", "data", "--steps", 2)
    first = run_reproduce("frdnet-HRF", "frdnet-STARE", *options)
    assert first.returncode == 1
    assert "frdnet-HRF failed" in first.stderr
    trial = tmp_path / "runs/trial-2"
    (result,) = json.loads((trial / "reproduction.json").read_text())["results"]
    assert (result["recipe"], result["settings"]["seed"]) == ("narrow", 0)
    assert f"narrow recipe | {result['scores']['STARE']['f1']:.4f} |" in first.stdout
    assert (trial / "mlflow.db").is_file()

    log = (trial / "narrow-frdnet-STARE.log").read_bytes()
    second = run_reproduce("frdnet-STARE", *options)
    assert (second.returncode, second.stdout) == (0, first.stdout)
    assert (trial / "narrow-frdnet-STARE.log").read_bytes() == log
