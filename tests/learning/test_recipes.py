"""The two papers' networks and schedules, layer by layer, and what the automatic recipe plans."""

import numpy as np
import pytest
import torch
from pytest import approx
from tests.helpers import SMALL
from torch import nn

from myotome.imaging import Grid, Image, LabelMap, Structure
from myotome.learning import device, search_space
from myotome.learning.examples import LabelledScan, prepare
from myotome.learning.folding import folded
from myotome.learning.losses import UNKNOWN, Batch, loss_and_overlap
from myotome.learning.plan import Expert, Variation
from myotome.learning.recipes import make_plan, overridden
from myotome.learning.sampling import Sampler
from myotome.learning.schedule import Point, State
from myotome.learning.survey import Survey, look_at
from myotome.learning.unet import UNet
from myotome.synthetic import thigh


def block(shape, spacing=1.0):
    data = np.zeros(shape, np.uint8)
    data[tuple(slice(size // 4, 3 * size // 4) for size in shape)] = 1
    grid = Grid.regular(shape, spacing)
    return [Image(data + np.float32(1), grid)], LabelMap(data, grid)


def planned(recipe, channels, labels, **expert):
    scan = LabelledScan("a", "a", lambda: (channels, labels))
    survey = Survey([look_at(scan)], [labels.structure(label) for label in labels.labels], len(channels), 2)
    return make_plan(recipe, survey, 35_000, Expert(**expert)), scan


def layers(plan, kind):
    with torch.device("meta"):
        return [layer for layer in UNet.planned(plan).modules() if isinstance(layer, kind)]


def test_the_muscle_papers_network_and_schedule():
    plan, scan = planned("muscle-paper", *block((400, 300, 3), (1, 1, 5)))
    *inner, head = layers(plan, nn.Conv2d)
    assert [layer.out_channels for layer in inner[::2]] == [64, 128, 256, 512, 1024, 512, 256, 128, 64]
    assert (
        len(inner) == 18 and {layer.kernel_size for layer in inner} == {(3, 3)} and head.kernel_size == (1, 1)
    )
    assert [layer.out_channels for layer in layers(plan, nn.ConvTranspose2d)] == [512, 256, 128, 64]
    assert len(layers(plan, nn.MaxPool2d)) == 4
    assert (plan.layout.axis, plan.schedule.loss, plan.schedule.epochs) == (2, "cross-entropy", 100)
    assert [State(batch=1, epoch=epoch).rate(plan.schedule) for epoch in (0, 4, 5, 12)] == approx(
        [1e-3, 1e-3, 9e-4, 8.1e-4]
    )
    [example], was_cut = prepare(scan, plan)
    assert example.labels.shape == (3, 192, 256) and not was_cut


def test_the_acl_papers_network_crop_and_schedule():
    plan, scan = planned("acl-paper", *block((44, 270, 280)))
    *inner, head = layers(plan, nn.Conv2d)
    assert {layer.kernel_size for layer in inner} == {(5, 5)} and head.out_channels == 1
    assert [layer.p for layer in layers(plan, nn.Dropout)] == [0.5]
    assert (plan.layout.axis, plan.schedule.batch, plan.schedule.optimiser) == (0, 10, "adam")
    [example], was_cut = prepare(scan, plan)
    assert example.image.shape == (1, 20, 256, 256) and was_cut
    assert (example.image.astype(float).mean(), example.image.astype(float).std()) == approx((0, 1), abs=0.01)

    state, rates = State(batch=10), []
    for loss in [5, 4, *[4.5] * 5, 3, *[3.5] * 30]:
        if not state.finished:
            rates.append(state.rate(plan.schedule))
            state.curve.append(Point(step=0, seconds=0, loss=0, dice=0, validation_loss=loss))
            state.end_epoch(plan.schedule)
    assert rates == approx([1e-3] * 7 + [1e-4] * 6 + [1e-5] * 5)


def test_the_losses_equal_their_formulas_and_ignore_what_is_not_labelled():
    logits = torch.randn(2, 3, 6, 6, generator=torch.manual_seed(0))
    labels = torch.randint(0, 3, (2, 6, 6))
    labels[0, :2] = UNKNOWN
    entropy = nn.functional.cross_entropy(logits, labels, ignore_index=UNKNOWN)
    assert loss_and_overlap("cross-entropy", logits, Batch(logits, labels))[0] == approx(entropy)
    chances, truth = logits[:, 1].sigmoid()[labels >= 0], (labels == 1)[labels >= 0]
    smoothed = (2 * (chances * truth).sum() + 1) / (chances.sum() + truth.sum() + 1)
    against_zero = logits[:, :2].index_fill(1, torch.tensor(0), 0)
    assert loss_and_overlap("dice", against_zero, Batch(logits, labels * (labels != 2)))[0] == approx(
        -smoothed
    )
    # Where class 2 was not labelled, finding it in the "background" costs nothing.
    sure = torch.zeros(1, 3, 2, 2).index_fill(1, torch.tensor(2), 30)
    partial = Batch(sure, torch.zeros(1, 2, 2), torch.tensor([[True, True, False]]))
    assert loss_and_overlap("dice+cross-entropy", sure, partial)[0] == approx(0, abs=1e-5)


@pytest.mark.parametrize("at", range(6))
def test_every_value_of_the_search_table_makes_a_network_that_folds_unchanged(at):
    values = {name: row[at % len(row)] for name, row in search_space.TABLE_1.items()}
    plan = overridden(
        planned("acl-paper", *block((3, 32, 32)))[0], search_space.as_expert(values | {"width": 4})
    )
    network, x = UNet.planned(plan), torch.randn(2, 1, 32, 32)
    assert len(network.encoder) == values["depth"]
    assert bool(layers(plan, nn.LocalResponseNorm)) == (values["norm"] == "local-response")
    network(x).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())
    with torch.no_grad():
        expected = network.eval()(x)
        assert torch.allclose(folded(network, device.Device("cpu", "CPU"))(x), expected, atol=1e-4)


def test_auto_follows_the_data():
    assert planned("auto", *block((40, 50, 36)))[0].network.dims == 3
    sagittal = planned("auto", *block((12, 90, 90), (4, 0.5, 0.5)))[0]
    assert (sagittal.network.dims, sagittal.layout.axis) == (2, 0)
    assert planned("auto", *thigh.generate(0, SMALL))[0].layout.limbs


def test_mirroring_swaps_sided_labels_or_is_not_done():
    grid = Grid.regular((32, 32, 32))
    data = np.zeros(grid.shape, np.uint8)
    data[6:13, 8:24, 8:24], data[19:26, 8:24, 8:24] = 1, 2
    scan = [Image(np.pad(np.ones((28, 28, 28), np.float32), 2) + (data > 0), grid)]
    assert not planned("auto", scan, LabelMap(data, grid))[0].variation.mirror
    plan, source = planned(
        "auto", scan, LabelMap(data, grid, (Structure(1, "Psoas left"), Structure(2, "Psoas right")))
    )
    assert plan.variation.mirror
    sampler = Sampler(plan, prepare(source, plan)[0], 0, "cpu")
    for step in range(8):
        for labels in sampler.batch(step).labels:
            left, right = (torch.nonzero(labels == value)[:, 2].float().mean() for value in (1, 2))
            assert left < right


@pytest.mark.parametrize(
    ("first", "second", "mirrored"),
    [
        (np.s_[8:18, 4:14], np.s_[8:18, 18:28], True),  # One behind the other, both across the middle.
        (np.s_[8:18, 8:24, 14:16], np.s_[14:24, 8:24, 16:18], False),  # Each at the other's mirror image.
        (np.s_[8:18, 4:14], np.s_[4:14, 18:28], False),  # One keeps to a side.
    ],
)
def test_structures_without_sides_are_mirrored_only_if_none_could_be_sided(first, second, mirrored):
    grid = Grid.regular((32, 32, 32))
    data = np.zeros(grid.shape, np.uint8)
    data[first], data[second] = 1, 2
    scan = [Image(np.pad(np.ones((28, 28, 28), np.float32), 2) + (data > 0), grid)]
    assert planned("auto", scan, LabelMap(data, grid))[0].variation.mirror == mirrored


def test_the_planned_share_of_batches_is_not_warped():
    plan, source = planned("auto", *block((40, 50, 36)))
    plan.variation = Variation(shape=1, unwarped=0.5)
    examples = prepare(source, plan)[0]
    sampler, greys = Sampler(plan, examples, 0, "cpu"), np.append(examples[0].image, 0)
    sharp = [np.isin(sampler.batch(step).images[:, 0], greys).all() for step in range(40)]
    assert 12 <= sum(sharp) <= 28
