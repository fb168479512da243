"""How large a spec may be. Each limit is far above real use, and is checked before the work it guards."""

FILE_BYTES = 2 * 2**20
NESTING = 32
VALUES = 200_000  # with every alias written out
CHARACTERS = 8 * 2**20  # likewise
ALIASES = 1_000
LADDER = 1_000
CONDITIONS = 20_000  # models × algorithms × levels
QUESTIONS = 1_000  # of each: slices, metrics, requirements
ARITHMETIC_CHARACTERS = 200
