"""Modules that do more than call layers one after another."""

import pytest
import torch
from test_dnn_capture import Calling, names, operators, product_flops
from torch import nn

from llmperf.dnn.capture import recorder
from llmperf.dnn.capture.routing import DENSE_GRADIENT
from llmperf.dnn.capture.step import capture
from llmperf.errors import LlmperfError


@pytest.mark.parametrize(("layer", "gates"), [(nn.LSTMCell, 4), (nn.GRUCell, 3)])
def test_a_cell_is_two_products_and_one_kernel(layer, gates):
    state = (torch.ones(3, 16),) * 2 if gates == 4 else torch.ones(3, 16)
    step = capture(layer(8, 16), (torch.ones(3, 8), state), "inference")
    assert names(step) == {"mm": 2, "cell": 1}
    assert product_flops(step) == 2 * 3 * gates * 16 * (8 + 16)
    trained = capture(layer(8, 16), (torch.ones(3, 8),))
    assert trained.gradient_bytes == 4 * trained.parameters


def test_a_sparse_product_costs_what_is_stored():
    model = Calling(lambda self, x, edges: torch.sparse.mm(edges, self.a(x)), a=nn.Linear(8, 8))
    step = capture(model, (torch.ones(100, 8), torch.eye(100).to_sparse()))
    assert [own.flops for own in operators(step, "unknown")] == [100 * 8] * 2


def test_sparse_gradients_are_taken_as_dense_and_it_is_said():
    inputs, optimizer = (torch.ones(4, dtype=torch.long),), torch.optim.SparseAdam
    step = capture(nn.Embedding(100, 8, sparse=True), inputs, optimizer=optimizer)
    assert step.warnings == (DENSE_GRADIENT,) and step.gradient_bytes == 4 * 800


def test_a_condition_takes_one_branch():
    def forward(self, x):
        return torch.cond(x.sum() > 0, self.a, lambda x: self.a(self.a(x)), (x,))

    for sign, products in ((1, 1), (-1, 2)):
        step = capture(Calling(forward, a=nn.Linear(8, 8)), (sign * torch.ones(2, 8),), "inference")
        assert len(operators(step, "dense")) == products


def test_a_loop_that_waits_for_its_data_gets_the_answer_that_ends_it(monkeypatch):
    def forward(self, x):
        while not (x := self.a(x)).norm() < 1:
            pass
        return x

    monkeypatch.setattr(recorder, "_MOST_ANSWERS", 5)
    step = capture(Calling(forward, a=nn.Linear(8, 8)), (torch.ones(2, 8),), "inference")
    assert len(operators(step, "dense")) == 1 and "1 is assumed" in step.warnings[0]


def test_a_layer_that_was_frozen_stays_so():
    model = nn.Sequential(nn.Linear(8, 8), nn.Dropout().eval())
    assert "native_dropout" not in names(capture(model, (torch.ones(2, 8),)))
    assert "native_dropout" in names(capture(model.eval(), (torch.ones(2, 8),)))


def test_an_optimizer_can_keep_numbers_on_the_host():
    step = capture(nn.Linear(8, 8), (torch.ones(2, 8),), optimizer=torch.optim.NAdam)
    assert operators(step, "optimizer") and not step.warnings


def test_a_failure_names_the_models_own_line():
    with pytest.raises(LlmperfError, match=r"at test_dnn_unusual.py:\d+ .*'Tensor' object has no"):
        capture(Calling(lambda _, x: x.colour), (torch.ones(2),))
