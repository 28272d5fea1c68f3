"""What the capture finds, against PyTorch's own counters and CUDA's own autocast."""

import copy
from collections import Counter

import pytest
import torch
from check_dnn_memory import convolutional, encoder, perceptron, tracked_bytes
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from llmperf.dnn.capture import recorder
from llmperf.dnn.capture.step import capture
from llmperf.dnn.operators import MULTIPLYING
from llmperf.errors import LlmperfError


class Calling(nn.Module):
    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def operators(step, kind=None):
    return [call.operator for call in step.calls if kind in (None, call.operator.kind)]


def names(step, kind=None):
    return Counter(own.name for own in operators(step, kind))


def product_flops(step):
    return sum(own.flops for own in operators(step) if own.kind in MULTIPLYING)


def counted_flops(model, *inputs):
    with FlopCounterMode(display=False) as counter:
        model(*inputs).sum().backward()
    return counter.get_total_flops()


@settings(max_examples=8)
@given(st.integers(1, 5), st.integers(1, 3), st.integers(1, 2), st.integers(6, 12))
def test_the_flops_are_those_that_pytorch_counts(batch, taps, stride, side):
    model = nn.Sequential(
        nn.Conv2d(3, 6, taps, stride),
        nn.ConvTranspose2d(6, 4, taps, stride),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(16, 5),
    )
    images = torch.randn(batch, 3, side, side)
    assert product_flops(capture(model, (images,))) == counted_flops(model, images)


@pytest.mark.parametrize(
    ("precision", "has_mask", "kernel", "dtype"),
    [
        ("bf16", False, "flash", "bf16"),
        ("fp16", True, "efficient", "fp16"),
        ("tf32", False, "efficient", "tf32"),
    ],
)
def test_attention_is_fused_even_with_dropout(precision, has_mask, kernel, dtype):
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.1, batch_first=True)
    inputs = {"src": torch.randn(2, 16, 32), "src_mask": torch.zeros(16, 16) if has_mask else None}
    step, name = (
        capture(layer, inputs, precision=precision),
        f"_scaled_dot_product_{kernel}_attention",
    )
    assert names(step, "attention") == {name: 1, f"{name}_backward": 1}
    assert operators(step, "attention")[0].flops == 4 * 2 * 16 * 16 * 32
    assert not operators(step, "softmax") and names(step)["native_dropout"] == 3
    assert {own.dtype for own in operators(step) if own.kind in MULTIPLYING} == {dtype}


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.softmax(-1),
        lambda x: F.layer_norm(x, [4]),
        lambda x: x**2,
        lambda x: x.sum(1),
        lambda x: x.mean(1),
        lambda x: F.gelu(x),
        lambda x: torch.dot(x.flatten(), x.float().flatten()),
        lambda x: F.avg_pool3d(x.unsqueeze(0), 1),
        lambda x: torch.einsum("abc,abc->a", x.float(), x),
    ],
)
def test_autocast_gives_the_types_that_cudas_does(function):
    found = []
    model = Calling(lambda _, x: found.append(function(x).dtype))
    capture(model, (torch.ones(2, 4, 4).half(),), "inference", precision="fp16")
    torch.set_autocast_enabled("cuda", True)
    try:
        with FakeTensorMode():
            on_cuda = torch.empty(2, 4, 4, dtype=torch.half, device="cuda")
            assert found == [function(on_cuda).dtype]
    finally:
        torch.set_autocast_enabled("cuda", False)


def test_a_model_can_turn_autocast_off():
    def forward(self, x):
        with torch.autocast("cuda", enabled=False):
            x = self.layer(x)
        return self.layer(x)

    step = capture(
        Calling(forward, layer=nn.Linear(8, 8)), (torch.ones(2, 8),), "inference", None, "bf16"
    )
    assert [own.dtype for own in operators(step, "dense")] == ["fp32", "bf16"]


@pytest.mark.parametrize(("layer", "gates"), [(nn.LSTM, 4), (nn.GRU, 3), (nn.RNN, 1)])
def test_a_recurrent_layer_is_not_unrolled(layer, gates):
    model = layer(8, 16, 2, bidirectional=True, batch_first=True)
    step = capture(model, (torch.randn(3, 50, 8),), "inference")
    assert names(step, "recurrent") == {"recurrence": 4} and len(step.calls) < 20
    assert product_flops(step) == 2 * 2 * 3 * 50 * gates * 16 * ((8 + 16) + (32 + 16))
    trained = capture(model, (torch.randn(3, 50, 8, requires_grad=True),))
    assert product_flops(trained) == 3 * product_flops(step)
    assert trained.gradient_bytes == 4 * trained.parameters


def test_packed_sequences_count_only_their_tokens():
    def forward(self, x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths.cpu(), True, enforce_sorted=False)
        output, _ = nn.utils.rnn.pad_packed_sequence(self.layer(packed)[0], True)
        assert output.shape == (3, 10, 16)
        return output

    step = capture(
        Calling(forward, layer=nn.GRU(8, 16)), (torch.randn(3, 10, 8), torch.tensor([4, 10, 1]))
    )
    assert operators(step, "dense")[0].m == 15


def by_where(self, x):
    chosen = self.router(x).topk(2, -1).indices
    parts = (own(x[torch.where(chosen == n)[0]]) for n, own in enumerate(self.experts))
    return sum(part.sum() for part in parts)


def by_mask(self, x):
    chosen = self.router(x).argmax(-1)
    result = torch.zeros_like(x)
    for n, expert in enumerate(self.experts):
        if (mask := chosen == n).any():
            result[mask] = expert(x[mask])
    return result


def by_counts(self, x):
    chosen = self.router(x).argmax(-1)
    parts = x[chosen.argsort()].split(chosen.bincount(minlength=4).tolist())
    return torch.cat([own(part) for own, part in zip(self.experts, parts, strict=True)])


@pytest.mark.parametrize(("forward", "each"), [(by_where, 32), (by_mask, 16), (by_counts, 16)])
def test_experts_get_an_even_split_and_it_is_said(forward, each):
    experts = nn.ModuleList(nn.Linear(8, 8) for _ in range(4))
    step = capture(Calling(forward, router=nn.Linear(8, 4), experts=experts), (torch.randn(64, 8),))
    forward_calls = [c for c in step.calls if c.phase == "forward" and "experts" in c.layer]
    assert [call.operator.m for call in forward_calls] == [each] * 4
    assert step.warnings == (recorder.EVEN_SPLIT,) and any(call.waits for call in step.calls)


def test_a_given_mask_is_followed_exactly():
    model = Calling(lambda self, x, mask: self.layer(x[mask > 0]), layer=nn.Linear(8, 8))
    step = capture(model, (torch.randn(10, 8), torch.tensor([1, 1, 1, 0, 0, 0, 0, 0, 0, 0])))
    assert operators(step, "dense")[0].m == 3 and not step.warnings


def test_an_assertion_about_activations_is_taken_to_hold():
    def forward(self, x):
        x = self.layer(x)
        assert x.isfinite().all()
        return x

    step = capture(Calling(forward, layer=nn.Linear(8, 8)), (torch.randn(2, 8),))
    assert "depends on data" in step.warnings[0]


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_checkpointing_trades_time_for_memory(is_reentrant):
    def forward(self, x):
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=is_reentrant)
        return x

    blocks = nn.Sequential(
        *(nn.Sequential(nn.Linear(8, 64), nn.GELU(), nn.Linear(64, 8)) for _ in range(6))
    )
    inputs = (torch.randn(512, 8, requires_grad=True),)
    plain, saving = (capture(own, inputs) for own in (blocks, Calling(forward, blocks=blocks)))
    assert product_flops(saving) > 1.15 * product_flops(plain)
    assert saving.peak_memory_bytes < plain.peak_memory_bytes / 2


def test_optimizers_run_on_all_weights_at_once():
    model, inputs = perceptron()
    steps = {
        name: capture(model, inputs, optimizer=name) for name in (None, "sgd", "adam", "AdamW")
    }
    assert [len(operators(step, "optimizer")) for step in steps.values()] == [0, 1, 7, 8]
    own = torch.optim.AdamW(model.parameters(), fused=True)
    assert list(names(capture(model, inputs, optimizer=own), "optimizer")) == ["_fused_adamw"]
    assert not own.state


@pytest.mark.parametrize(
    ("build", "mode", "optimizer"),
    [
        (perceptron, "train", torch.optim.AdamW),
        (convolutional, "train", None),
        (convolutional, "inference", None),
        (encoder, "train", torch.optim.Adam),
    ],
)
def test_the_peak_memory_is_what_pytorch_tracks(build, mode, optimizer):
    model, inputs = build()
    found = capture(model, inputs, mode, optimizer).peak_memory_bytes
    assert found == pytest.approx(tracked_bytes(model, inputs, mode, optimizer), rel=0.1)


def test_the_model_is_given_back_as_it_was():
    def forward(self, x):
        self.last = x = self.layers(x.cuda() + torch.ones(8, device="cuda")) * outside
        self.seen.append(x)
        return x

    outside = torch.ones(8, requires_grad=True)
    model = Calling(
        forward, layers=nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)), seen=[]
    ).eval()
    before, weights, inputs = (
        copy.deepcopy(model.state_dict()),
        list(model.parameters()),
        torch.ones(4, 8),
    )
    random_state = torch.get_rng_state()
    capture(model, (inputs,), optimizer="adam", precision="bf16")
    torch.testing.assert_close(model.state_dict(), before)
    assert all(a is b and a.grad is None for a, b in zip(weights, model.parameters(), strict=True))
    assert not (model.training or model.seen or hasattr(model, "last") or model._forward_hooks)
    assert outside.grad is None and torch.equal(torch.get_rng_state(), random_state)
    assert not torch.is_autocast_enabled("cuda")


def test_a_loop_that_never_ends_is_refused(monkeypatch):
    def forward(_, x):
        while True:
            x = x + 1

    monkeypatch.setattr(recorder, "MOST_CALLS", 100)
    with pytest.raises(LlmperfError, match="over 100 operator calls"):
        capture(Calling(forward), (torch.ones(2),))
