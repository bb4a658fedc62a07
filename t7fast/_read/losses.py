"""The wording of what `partial=True` could not keep, and of what it doubts."""

from collections.abc import Iterator, Sequence

from .._base.advice import option
from .._base.key_paths import name_of_value, spell_path
from .._base.options import Options
from .._base.printing import counted
from .._detect.explain import may_have_shrunk, unknown_classes_advice
from .._detect.salvage import Salvage
from .._detect.trials import Trial
from .._scan.open_objects import OpenContainer
from .._sources.mending import LONG_ZERO_TAIL
from .document import Document

MAX_COUNTS_SHOWN = 4


def of_cut_value(salvage: Salvage, rivals: Sequence[Salvage], dropped: int, zeros: int) -> str:
    """`dropped` zeros were taken for the missing part, and `zeros` remain at the end of the last storage."""
    trial = salvage.trial
    assert trial.failure is not None
    place = name_of_value(spell_path(trial.failure.steps or ()))
    sentences = [f"{trial.source.name} is truncated in {place}{_where_zeros_begin(dropped)}.", *_kept(salvage)]
    if zeros >= LONG_ZERO_TAIL and salvage.keeps_value:
        sentences.append(f"Its {doubtful_zeros(zeros)}")
    if any(_is_as_likely(rival, salvage) for rival in rivals):
        sentences.append(_doubt_about_longs(trial))
    if may_have_shrunk(trial):
        sentences.append("Since so little is missing, a text-mode transfer may instead have removed its CRs.")
    elif trial.failure.what != "data":
        sentences += unknown_classes_advice(trial)
    return " ".join(sentences)


def of_whole_values(trial: Trial, options: Options, dropped: int, is_stream_cut: bool, zeros: int) -> Iterator[str]:
    name = trial.source.name
    if dropped or is_stream_cut:
        yield (
            f"{name} is truncated{_where_zeros_begin(dropped)}, after {_objects(trial.root_count)}. "
            f"Whatever followed is lost{', and no checksum covers the end' * is_stream_cut}."
        )
    if trial.dialect.long_size == 4 and options.long_size is None:
        wide = Trial(trial.source, trial.dialect._replace(long_size=8), options, trial.extent)
        if wide.failure is not None and wide.ran_out and wide.failure.what == "data":
            yield f"{name} reads both as whole and as truncated. {_doubt_about_longs(trial)}"
    if zeros >= LONG_ZERO_TAIL and trial.is_whole:
        document = Document(trial.source, trial.directories, options)
        yield f"In {name}, the {doubtful_zeros(zeros, document)}"


def doubtful_zeros(zeros: int, document: Document | None = None) -> str:
    path = "" if document is None else document.path_to(document.source.memory.size - zeros)
    return (
        f"last {zeros:,} bytes{f', from inside {name_of_value(path)} on,' * bool(path)} are zeros. They may be data, "
        "or room that a download reserved and did not fill."
    )


def why_nothing_is_kept(salvage: Salvage) -> str:
    partial = option("partial", True)
    if salvage.stops_at_network:
        return f"Even {partial} gives no cut network, which would pass for a whole one; `t7fast ls` shows its layers."
    return f"Nothing whole precedes the cut, so even {partial} gives nothing."


def _kept(salvage: Salvage) -> Iterator[str]:
    counts = [each for each in salvage.shortenings if each.unit and each.kept < each.promised.value]
    shown = [
        f"{each.kept:,} of the {each.promised.value:,} {each.unit} of {_name(salvage, each.depth)}"
        for each in (counts if len(counts) <= MAX_COUNTS_SHOWN else [*counts[: MAX_COUNTS_SHOWN - 1], counts[-1]])
    ]
    if salvage.trial.root_count:
        shown.append(f"{_objects(salvage.trial.root_count)} before it")
    yield f"Kept: {'; '.join(shown) or 'all of its elements, but not the rest of their storage'}."
    if salvage.divisible < len(salvage.chain) and not any(s.depth >= salvage.divisible for s in salvage.shortenings):
        found = salvage.chain[salvage.divisible]
        kind = "network" if salvage.stops_at_network else "value" if isinstance(found, OpenContainer) else "tensor"
        yield f"The cut {kind} is left out: {_name(salvage, salvage.divisible)}."


def _name(salvage: Salvage, depth: int) -> str:
    return name_of_value(spell_path(salvage.steps_to(depth)))


def _objects(count: int) -> str:
    return counted(count, "whole top-level object")


def _where_zeros_begin(dropped: int) -> str:
    return f", where its last {dropped:,} bytes, all zeros, are taken for missing" * (dropped > 0)


def _doubt_about_longs(trial: Trial) -> str:
    return (
        f"There is too little to be sure of the width of its longs, and {trial.dialect.long_size} bytes were assumed; "
        f"{option('long_size')} settles that."
    )


def _is_as_likely(rival: Salvage, chosen: Salvage) -> bool:
    """Whether the other width reads as well, and keeps something else."""
    return (
        rival.trial.dialect.long_size != chosen.trial.dialect.long_size
        and rival.is_believable >= chosen.is_believable
        and rival.trial.object_count >= chosen.trial.object_count
        and rival.shortenings != chosen.shortenings
    )
