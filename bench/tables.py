"""The results as Markdown."""

import numpy as np
from workloads.base import CONTENDER_NAMES

QUICK_NOTICE = "Quick mode: the inputs are tiny, so these figures mean nothing.\n\n"


def name_of(contender):
    return CONTENDER_NAMES.get(contender, contender)


def significant(value, digits):
    """Rounded to so many digits, without an exponent."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.{max(digits - 1 - int(np.floor(np.log10(rounded))), 0)}f}" if rounded else "0"


def times(ratio, digits=2):
    return f"{significant(ratio, digits)}x"


def amount(row, contender):
    middle = np.median(row.rounds(contender))
    if row.workload.compared != "seconds":
        return f"{significant(middle / 1e6, 3)} MB"
    return f"{significant(middle, 3)} s" if middle >= 1 else f"{significant(middle * 1e3, 3)} ms"


def spread(rounds):
    """Half the distance between the quartiles."""
    low, middle, high = np.percentile(rounds, [25, 50, 75])
    return f"±{(high - low) / 2 / middle:.0%}" if len(rounds) > 1 else ""


def megabytes(count):
    return "" if count is None else f"{max(count, 0) / 1e6:,.0f}"


def markdown(rows, header, lines):
    notice = QUICK_NOTICE if any(row.is_quick for row in rows.values()) else ""
    return notice + "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])


def contender_cells(row, contender):
    verdict, rounds = row.verdict(contender), row.rounds(contender)
    return (
        name_of(contender) + (" (usual)" if contender == row.workload.usual else ""),
        amount(row, contender),
        spread(rounds),
        str(len(rounds)),
        times(row.ratio(contender), 3) if contender in row.peers else "",
        verdict.target + ("" if verdict.is_met else " MISSED") if verdict else "",
        megabytes(row.memory(contender, "resident")),
        megabytes(row.memory(contender, "anonymous")),
    )


def full_table(rows):
    """Every contender of every row."""
    header = ["Workload", "Conditions", "Threads", "Runs", "Contender", "Median", "Spread", "Rounds", "Ratio",
              "Target", "Peak MB", "Anon. MB"]  # fmt: skip
    lines = []
    for name, row in rows.items():
        about = (name, row.workload.conditions, row.workload.threads, str(len(row.runs)))
        lines.append((*about, *contender_cells(row, "t7fast")))
        lines += [(*[""] * len(about), *contender_cells(row, peer)) for peer in row.peers]
    return markdown(rows, header, lines)


def peers_table(rows, tasks):
    """The usual and the best peer of each row that `tasks` describes."""

    def line(row, task):
        against = (f"**{times(row.ratio(peer))}** {name_of(peer)}" for peer in (row.workload.usual, row.best_peer))
        return task, amount(row, "t7fast"), *against

    header = ["Task", "t7fast", "Speed against the usual peer", "Against the best peer"]
    return markdown(rows, header, [line(rows[name], task) for name, task in tasks.items()])


def targets_met(rows):
    """A sentence that counts the targets, and names the rows that miss one."""
    verdicts = [
        (name, verdict) for name, row in rows.items() for verdict in map(row.verdict, row.contenders) if verdict
    ]
    missed = [name for name, verdict in verdicts if not verdict.is_met]
    count = f"Of the benchmark's {len(verdicts)} targets, {len(verdicts) - len(missed)} are met."
    return f"{count} These rows miss theirs: {'; '.join(dict.fromkeys(missed))}." if missed else count
