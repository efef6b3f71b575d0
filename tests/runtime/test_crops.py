"""Teaching from crops and plain photos. `test_default_model.py` does so with the real model."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from asd_edge import Example
from asd_export import banking
from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.folder import BANK, Bundle
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.classes.teaching.staging import STAGINGS, cut_out, staged
from asd_runtime.pictures.geometry import iou
from tests.support.parts import pipeline_of
from tests.support.tiny import RED, scene

SIDES = st.integers(1, 1500)


@given(SIDES, SIDES, st.integers(0, 0xFFFF))
def test_copies_of_any_crop_lie_apart_and_inside_their_boxes(width, height, number):
    crop = np.full((height, width, 3), 200, np.uint8)
    stage = staged(crop, number)
    assert (stage.boxes >= 0).all() and (stage.boxes <= 1).all()
    assert np.allclose(iou(stage.boxes, stage.boxes), np.eye(len(stage.boxes)))
    assert (stage.image == 200).all()


def test_each_staging_differs_and_shows_the_crop_in_its_boxes():
    crop = np.zeros((60, 80, 3), np.uint8)
    crop[10:50, 10:40] = 240
    stages = [staged(crop, number) for number in range(STAGINGS)]
    assert len({stage.image.tobytes() for stage in stages}) == STAGINGS
    for stage in stages:
        assert all(abs(cut_out(stage.image, box).mean() - crop.mean()) < 5 for box in stage.boxes)


@given(st.lists(st.floats(-0.5, 1.5), min_size=4, max_size=4))
def test_any_box_cuts_out_some_pixels(box):
    assert cut_out(np.zeros((7, 9, 3), np.uint8), np.array(box)).size


def test_the_map_undoes_a_linear_change_and_is_stored_with_the_bank(tmp_path):
    generator = np.random.default_rng(0)
    in_scene = generator.normal(3, 1, (4000, 12)).astype(np.float32)
    on_stage = (in_scene @ (np.eye(12) + generator.normal(0, 0.1, (12, 12))) + 2).astype(np.float32)
    plain = Bank.of([in_scene], 1, Column(np.ones(8, np.float32), 0))
    replace(plain, unstaging=banking.fit_unstaging(on_stage[100:], in_scene[100:], plain)).save(tmp_path / BANK)
    stored = Bank.from_tensors(load_file(tmp_path / BANK))
    assert np.abs(stored.unstaged(on_stage[:100]) - in_scene[:100]).mean() < 0.05
    assert plain.unstaged(on_stage) is on_stage


def test_an_export_learns_the_map_if_it_has_enough_photos(bundle, photos, monkeypatch):
    monkeypatch.setattr(banking, "_LEAST_PAIRS", 5)
    opened = Bundle(bundle)
    own = Bank.from_tensors(opened.tensors(BANK))
    bank = banking.make_bank(opened, sorted(photos.iterdir()), own.generic)
    assert own.unstaging is None and np.isfinite(bank.unstaged(bank.features)).all()
    assert not np.allclose(bank.unstaged(bank.features), bank.features)


def test_each_crop_costs_one_pass_and_gives_no_estimate(detector, monkeypatch):
    passes, regions = [], pipeline_of(detector).regions
    monkeypatch.setattr(pipeline_of(detector), "regions", lambda *views: passes.append(1) or regions(*views))
    crops = [Example(scene((RED, 0, 0), seed=seed)[0][:70, :70], whole=True) for seed in range(6)]
    change = detector.add_class("part 7", crops)
    assert (len(passes), change.objects, change.quality.precision) == (6, 6, None)
