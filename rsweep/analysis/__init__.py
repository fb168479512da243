"""Every number is a query on a run's stored outcomes: results, verdicts, searches and comparisons."""

from rsweep.analysis.asked import check_questions, needs_full_attack
from rsweep.analysis.export import outcomes
from rsweep.analysis.levels import level_name
from rsweep.analysis.reader import missing
from rsweep.analysis.table import results

__all__ = ["check_questions", "level_name", "missing", "needs_full_attack", "outcomes", "results"]
