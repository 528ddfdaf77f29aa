"""Ends a rule search that would take too long or hold too much. The same on every device."""

from dataclasses import dataclass

from barlens.errors import LimitError

MAX_CANDIDATES = 200_000_000
MAX_CANDIDATE_WORDS = 200_000_000_000
MAX_KEPT_ITEMSETS = 4_000_000


@dataclass
class SearchBudget:
    """For one side's search in bitsets of this many words."""

    words: int
    candidates: int = 0
    kept: int = 0

    def spend(self, candidates: int, length: int) -> None:
        """Call before counting them."""
        self.candidates += candidates
        most = min(MAX_CANDIDATES, MAX_CANDIDATE_WORDS // self.words)
        if self.candidates > most:
            raise _too_large(
                f"Rules of {length} conditions need {self.candidates:,} itemsets counted, and the "
                f"limit on this many rows is {most:,}",
                length,
            )

    def keep(self, itemsets: int, length: int) -> None:
        """Call before holding frequent itemsets for the next level."""
        self.kept += itemsets
        if self.kept > MAX_KEPT_ITEMSETS:
            cause = f"Over {MAX_KEPT_ITEMSETS:,} itemsets of up to {length} conditions are frequent"
            raise _too_large(cause, length + 1)


def _too_large(cause: str, length: int) -> LimitError:
    return LimitError(
        "search_too_large",
        f"{cause}. Raise min_support, lower max_length to {max(1, length - 1)}, or use fewer "
        'features: "select": {"top": 8} keeps the best.',
    )
