"""A search in a trader's words: what was tried, what luck makes, and what the lock showed."""

from collections.abc import Iterator

from barlens.models.report.schema import Report
from barlens.models.report.verdict import in_bps
from barlens.research.searches.result import LuckyBest, SearchResult, TrialResult

_SIGNIFICANT = 0.05


def passes_luck(trial: TrialResult) -> bool:
    return trial.p_value is not None and trial.p_value < _SIGNIFICANT


def gains(final: Report) -> tuple[bool, bool]:
    """Whether the trades made money, and whether they did without the market's drift."""
    overall = final.overall
    return (overall.mean_return_bps or 0) > 0, (overall.excess_return_bps or 0) > 0


def verdict(result: SearchResult, searches_elsewhere: int, final_error: str | None) -> str:
    trials, best = result.trials, result.trials[0]
    opening = f"{'Proven' if result.proven else 'Not proven'}: {_count(len(trials), 'variant')}"
    opening += " was tried" if len(trials) == 1 else " were tried"
    if best.error:
        return f"{opening}, and none could be scored. The first failed with: {best.error.detail}"
    failed = sum(trial.error is not None for trial in trials)
    sentences = [
        f"{opening}, of which {failed:,} failed." if failed else f"{opening}.",
        *_on_luck(best, result.luck, len(trials) - failed),
    ]
    if result.final is None:
        sentences.append(f"It could not be scored on the locked rows. {final_error}")
    else:
        sentences.append(_on_locked_rows(result.final, result.locked_from))
        sentences.append(_on_earlier(result.earlier_searches, searches_elsewhere))
    return " ".join([*sentences, *(doubt.detail for doubt in result.doubts)])


def _on_luck(best: TrialResult, luck: LuckyBest | None, scored: int) -> Iterator[str]:
    assert best.trades is not None
    assert best.p_value is not None
    if best.trades.mean_bps is None:
        yield "None made a trade on the folds, so luck had no part, and the first stands as best."
        return
    yield f"On the folds, the best one's {_made(best.trades.count, best.trades.mean_bps)}."
    if luck is None:
        yield "That is too little to tell from luck."
        return
    usual, rare = (in_bps(max(0, bps)) for bps in (luck.usual_bps, luck.rare_bps))
    which = f"the best of {scored:,} such variants" if scored > 1 else "such a variant"
    yield (
        f"By luck alone, with no edge, {which} would seem to make about {usual} a trade, and one "
        f"time in 20 over {rare}."
    )
    can = "is unlikely to" if passes_luck(best) else "could"
    if (best.score or 0) > 0:
        yield f"Luck {can} explain its lead over the market's drift (p = {best.p_value:.2g})."
    else:
        yield f"No variant gained anything over the market's drift (p = {best.p_value:.2g})."


def _on_locked_rows(final: Report, locked_from: str) -> str:
    place = f"On the locked rows, from {locked_from[:10]}, which no trial saw,"
    if final.trades is None or final.trades.mean_bps is None:
        return f"{place} it made no trade."
    words = f"{place} its {_made(final.trades.count, final.trades.mean_bps)}"
    if interval := final.trades.mean_bps_interval:
        words += f", give or take {in_bps(interval[1] - final.trades.mean_bps)}"
    return words + (", but only through drift." if gains(final) == (True, False) else ".")


def _on_earlier(here: int, elsewhere: int) -> str:
    others = f" ({elsewhere:,} did in other markets)" if elsewhere else ""
    if not here:
        return f"No earlier search had opened these locked dates in this market{others}."
    return (
        f"{_count(here, 'earlier search')} had already opened locked dates among these in this "
        f"market{others}, so they are no longer a fresh test: only newer bars are."
    )


def _made(trades: int, mean_bps: float) -> str:
    verb = "made" if mean_bps > 0 else "lost"
    return f"{_count(trades, 'trade')} {verb} {in_bps(mean_bps)} each, net"


def _count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("ch") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"
