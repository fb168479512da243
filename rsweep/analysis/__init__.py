"""Every number is a query on a run's stored outcomes: results, verdicts, searches and comparisons."""

from rsweep.analysis.asked import check_questions, needs_full_attack
from rsweep.analysis.comparison import Comparison, compare
from rsweep.analysis.export import outcomes
from rsweep.analysis.levels import level_name
from rsweep.analysis.reader import missing
from rsweep.analysis.requirements import check_answerable, exit_code, verdicts
from rsweep.analysis.search import most_looks, next_levels
from rsweep.analysis.table import results

__all__ = [
    "Comparison",
    "check_answerable",
    "check_questions",
    "compare",
    "exit_code",
    "level_name",
    "missing",
    "most_looks",
    "needs_full_attack",
    "next_levels",
    "outcomes",
    "results",
    "verdicts",
]
