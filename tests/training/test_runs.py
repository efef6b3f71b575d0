import os
import signal

import numpy as np
import pytest
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from asd_edge import AsdError
from asd_edge.datasets import Dataset, read_dataset
from asd_edge.training import stages
from asd_edge.training.splits import SPLITS, ClassSplit, read_split
from asd_export.retinanet.run import CHECKPOINT, read_state
from tests.support.commands import command, eventually, free_port, run, running

HEADS = {"U", "g", "bias", "pyramid", "class_subnet", "box_subnet", "box_U", "box_offsets"}


def curve(run_folder, name):
    return [point.value for point in EventAccumulator(str(run_folder / "tensorboard")).Reload().Scalars(name)]


def test_the_loss_falls_and_curves_are_written(base_run):
    losses = curve(base_run, "loss/classes")
    assert len(losses) == 12 and np.mean(losses[-3:]) < 0.8 * losses[0] and len(curve(base_run, "validation/AP50")) == 2
    assert read_state(base_run / CHECKPOINT).detector.names == ("cat", "dog")


def test_two_processes_take_the_same_step_as_one(base_arguments, train, tmp_path):
    """The whole epoch is one step, and its 7 pictures do not divide evenly."""
    arguments = [*base_arguments, "--epochs", 1, "--batch-size", 7, "--output"]
    train(*arguments, "one")
    launcher = "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free_port(), "--no-python"
    run("torchrun", *launcher, *command("asd-train", *arguments, "two"), env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    one, two = (load_file(tmp_path / name / CHECKPOINT) for name in ("one", "two"))
    # Adam's first step is ±5e-4 by the gradient's sign, which rounding can flip where it is nearly zero.
    differences = np.concatenate([np.abs(one[name] - two[name]).ravel() for name in one])
    assert (differences > 1e-5).mean() < 1e-3
    for name in ("loss/classes", "loss/boxes", "gradient norm", "validation/AP50"):
        assert curve(tmp_path / "two", name) == pytest.approx(curve(tmp_path / "one", name), rel=1e-4)


def test_a_killed_run_resumes_to_the_same_result(base_arguments, train, tmp_path):
    arguments = [*base_arguments, "--epochs", 8, "--validate-every", 0, "--save-every", 0, "--output"]
    with running(command("asd-train", *arguments, "killed"), tmp_path / "log", signal.SIGKILL):
        eventually((tmp_path / "killed" / CHECKPOINT).exists, 200)
    assert read_state(tmp_path / "killed" / CHECKPOINT).step < 16
    # As a command of its own: a worker that is forked from the tests' process, with all its threads, can hang.
    run("asd-train", *arguments, "killed", "--workers", 1)
    train(*arguments, "whole")
    killed, whole = (load_file(tmp_path / name / CHECKPOINT) for name in ("killed", "whole"))
    assert all(np.array_equal(killed[name], whole[name]) for name in whole)


def test_an_output_that_holds_something_else_is_refused(base_arguments, base_run, inputs, train):
    before = (base_run / CHECKPOINT).read_bytes()
    for output, cause in ((base_run, "other data or settings"), (inputs / "data", "not a training run")):
        with pytest.raises(AsdError, match=cause):
            train(*base_arguments, "--epochs", 1, "--output", output)
    assert (base_run / CHECKPOINT).read_bytes() == before


@pytest.mark.parametrize(
    ("method", "learners"),
    [
        ("--method anchor --shots 1 --amp", {"U", "g"}),
        ("--shots 0", HEADS),
        ("--p-star 0.3 --shots 1 --learn all", {"backbone", *HEADS}),
    ],
)
def test_fine_tuning_variants(base_run, inputs, train, tmp_path, method, learners):
    shared = "--data", inputs / "data", "--class-split", inputs / "split.json", "--epochs", 1, "--output", "tuned"
    train("finetune", "--checkpoint", base_run, *shared, *method.split())
    base, tuned = load_file(base_run / CHECKPOINT), load_file(tmp_path / "tuned" / CHECKPOINT)
    changed = [name for name in base if name.startswith("model.") and not np.array_equal(base[name], tuned[name])]
    assert {name.split(".")[1] for name in changed} == {"W", *learners} and tuned["model.W"].shape == (4, 12)


def test_what_each_stage_is_shown(base_arguments, base_run, inputs, train, monkeypatch):
    shown = []
    monkeypatch.setattr(stages, "train", lambda task, samples, *_, **__: shown.append(samples))
    train(*base_arguments, "--output", "base")
    for method in ("rebalancing", "baseline-1"):
        shared = "--data", inputs / "data", "--class-split", inputs / "split.json", "--shots", 1, "--output", method
        train("finetune", "--checkpoint", base_run, *shared, "--method", method)
    dataset = read_dataset(inputs / "data")
    contents = {sample.path: {dataset.names[label] for label in sample.labels} for sample in dataset.samples}
    base, ours, baseline = shown
    assert {sample.path for sample in base} == {path for path, names in contents.items() if names <= {"cat", "dog"}}
    for samples in (ours, baseline):
        assert sum(len(sample.targets(2)) for sample in set(samples)) == 1
        assert not any("cow" in contents[sample.path] for sample in samples)
    assert len(ours) <= 3 and len(baseline) == len(base) + 1


def test_the_named_splits():
    sizes = {name: (len(split.seen or ()), len(split.few_shot), len(split.unseen)) for name, split in SPLITS.items()}
    assert sizes == {
        "coco-65-15": (0, 15, 0),
        "coco-65-8-7": (0, 8, 7),
        "coco-48-17": (48, 0, 17),
        "coco-to-voc": (0, 20, 0),
        "voc-15-5": (0, 5, 0),
    }
    assert ClassSplit(("aeroplane", "sofa")).seen_in(Dataset("coco", ("couch", "cat", "airplane"), ())) == ("cat",)
    with pytest.raises(AsdError, match="no class 'brid'"):
        ClassSplit(("brid",)).seen_in(Dataset("coco", ("bird", "cat"), ()))
    with pytest.raises(AsdError, match="voc-15-5"):
        read_split("voc")
