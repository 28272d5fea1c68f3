"""A `Comparison` as text."""

from llmperf.explaining.comparing import Comparison
from llmperf.work import format_count


def _verdict(own: Comparison) -> str:
    # No measured pairs bear out more than this.
    chance = min(max(own.chance_faster, 1 - own.chance_faster), 0.99)
    if own.ratio == 1:
        return "The model sees no difference."
    if own.faster is None:
        leaning = "faster" if own.ratio < 1 else "slower"
        return f"Too close to call: a {chance:.0%} chance that the new version is {leaning}."
    factor, word = (1 / own.ratio, "faster") if own.faster == "new" else (own.ratio, "slower")
    return (
        f"The new version is {factor:.3g}x {word}. Chance that it is {word} at all: {chance:.0%}."
    )


def comparison_text(own: Comparison) -> str:
    changes = (
        f"  {name}: {format_count(old)} to {format_count(new)}"
        for name, (old, new) in own.changes.items()
    )
    return "\n".join(
        [
            f"old: {own.old}",
            f"new: {own.new}",
            _verdict(own),
            f"  new time / old time: {own.ratio:.3g} (80%: {own.low:.3g} to {own.high:.3g})",
            *changes,
        ]
    )
