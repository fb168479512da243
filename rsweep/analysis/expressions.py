"""Slice expressions such as `hour >= 20 and camera in ["front", "rear"]`, parsed without `eval`."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal, NoReturn

import polars as pl

from rsweep.errors import SpecError, suggest

MOST_TOKENS = 4000
MOST_NESTING = 30
MOST_OPERATORS = 200

_TOKEN = re.compile(
    r"""\s*(
        (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? | [^\W\d][\w.]* | "[^"]*" | '[^']*' | `[^`]+`
        | [<>=!]= | <> | && | \|\| | [-+*/%<>=()\[\],&|]
    )""",
    re.VERBOSE,
)
_SPELLINGS = {"=": "==", "<>": "!=", "&": "and", "&&": "and", "|": "or", "||": "or", "none": "null"}
_KEYWORDS = {"and", "or", "not", "in", "is", "null", "none", "true", "false"}
_Operator = Callable[[pl.Expr, pl.Expr], pl.Expr]
_COMPARISONS: dict[str, _Operator] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SUMS: dict[str, _Operator] = {"+": operator.add, "-": operator.sub}
_PRODUCTS: dict[str, _Operator] = {"*": operator.mul, "/": operator.truediv, "%": operator.mod}

_Type = Literal["a number", "text", "true or false"]


@dataclass(frozen=True)
class _Term:
    expr: pl.Expr
    type: _Type
    column: str | None = None
    text: str | None = None  # of a quoted literal


def parse(text: str, schema: Mapping[str, pl.DataType], class_names: Sequence[str] | None = None) -> pl.Expr:
    """A Boolean expression on the columns of `schema`. It is null where a value that it needs is missing."""
    return _Parser(text, schema, class_names).whole()


class _Parser:
    """Recursive descent, from `or`, which binds least, down to single values."""

    def __init__(self, text: str, schema: Mapping[str, pl.DataType], names: Sequence[str] | None) -> None:
        self.text, self.schema, self.class_names = text, schema, names
        self.position = self.nesting = self.operators = 0
        self.tokens = self.split(text.rstrip())

    def split(self, text: str) -> list[str]:
        tokens: list[str] = []
        start = 0
        while start < len(text):
            if (found := _TOKEN.match(text, start)) is None:
                self.fail(f"cannot read {text[start:].strip()[:20]!r}.")
            if len(tokens) == MOST_TOKENS:
                self.fail(f"it has more than {MOST_TOKENS:,} parts. Put the slice in a column of the data.")
            word = found[1].lower() if found[1].lower() in _KEYWORDS else found[1]
            tokens.append(_SPELLINGS.get(word, word))
            start = found.end()
        return tokens

    def fail(self, problem: str) -> NoReturn:
        shown = self.text if len(self.text) <= 80 else f"{self.text[:77]}..."
        raise SpecError(f"in the expression {shown!r}: {problem}")

    def take(self, *wanted: str) -> str | None:
        if self.position < len(self.tokens) and (not wanted or self.tokens[self.position] in wanted):
            self.position += 1
            return self.tokens[self.position - 1]
        return None

    def take_operator(self, *wanted: str) -> str | None:
        found = self.take(*wanted)
        self.operators += found is not None
        if self.operators > MOST_OPERATORS:
            self.fail(f"it has more than {MOST_OPERATORS} operators. Use `in [...]` or a column of the data.")
        return found

    def expect(self, *wanted: str) -> str:
        return self.take(*wanted) or self.fail(f"{' or '.join(wanted)} is missing.")

    def of_type(self, term: _Term, wanted: _Type) -> pl.Expr:
        if term.type != wanted:
            self.fail(f"{term.column or 'a part'} is {term.type}, where {wanted} is needed.")
        return term.expr

    def nested(self, rule: Callable[[], _Term]) -> _Term:
        self.nesting += 1
        if self.nesting > MOST_NESTING:
            self.fail(f"it is nested more than {MOST_NESTING} deep.")
        term = rule()
        self.nesting -= 1
        return term

    def whole(self) -> pl.Expr:
        term = self.either()
        if extra := self.take():
            self.fail(
                f"{extra!r} was not expected. Write text in quotes and odd column names in `backticks`."
            )
        return self.of_type(term, "true or false")

    def chain(self, operators: Mapping[str, _Operator], rule: Callable[[], _Term], kind: _Type) -> _Term:
        term = rule()
        while sign := self.take_operator(*operators):
            joined = operators[sign](self.of_type(term, kind), self.of_type(rule(), kind))
            term = _Term(joined, kind)
        return term

    def either(self) -> _Term:
        return self.chain({"or": operator.or_}, self.both, "true or false")

    def both(self) -> _Term:
        return self.chain({"and": operator.and_}, self.negation, "true or false")

    def negation(self) -> _Term:
        if self.take("not"):
            return _Term(~self.of_type(self.nested(self.negation), "true or false"), "true or false")
        return self.comparison()

    def comparison(self) -> _Term:
        left = self.sum()
        if self.take("is"):
            present = self.take("not")
            self.expect("null")
            return _Term(left.expr.is_not_null() if present else left.expr.is_null(), "true or false")
        if word := self.take("in", "not"):
            if word == "not":
                self.expect("in")
            member = self.membership(left)
            return _Term(member if word == "in" else ~member, "true or false")
        links: list[pl.Expr] = []
        while sign := self.take_operator(*_COMPARISONS):
            if len(links) == 2:
                self.fail("at most two comparisons can be chained, as in 6 <= hour < 20.")
            right = self.sum()
            links.append(self.compared(sign, left, right))
            left = right
        return _Term(reduce(operator.and_, links), "true or false") if links else left

    def membership(self, left: _Term) -> pl.Expr:
        closing = "]" if self.expect("[", "(") == "[" else ")"
        matches = [self.compared("==", left, self.nested(self.sum))]
        while self.expect(",", closing) == "," and not self.take(closing):
            matches.append(self.compared("==", left, self.nested(self.sum)))
        return pl.any_horizontal(matches)

    def compared(self, sign: str, left: _Term, right: _Term) -> pl.Expr:
        left, right = self.class_index(left, right), self.class_index(right, left)
        if {left.type, right.type} == {"a number", "true or false"}:
            return _COMPARISONS[sign](left.expr.cast(pl.Float64), right.expr.cast(pl.Float64))
        return _COMPARISONS[sign](left.expr, self.of_type(right, left.type))

    def class_index(self, term: _Term, other: _Term) -> _Term:
        """A class name that is compared with `label` stands for its index."""
        if term.text is None or other.column != "label" or other.type != "a number" or not self.class_names:
            return term
        if self.class_names.count(term.text) != 1:
            self.fail(f'no single class is named "{term.text}".{suggest(term.text, self.class_names)}')
        return _Term(pl.lit(self.class_names.index(term.text), pl.Float64), "a number")

    def sum(self) -> _Term:
        return self.chain(_SUMS, self.product, "a number")

    def product(self) -> _Term:
        term = self.chain(_PRODUCTS, self.value, "a number")
        # Polars orders NaN above every number, which would put 0/0 in the slice "x > 5".
        return _Term(term.expr.fill_nan(None), term.type, term.column) if term.type == "a number" else term

    def value(self) -> _Term:
        word = self.take() or self.fail("it ends too early.")
        if word == "(":
            term = self.nested(self.either)
            self.expect(")")
            return term
        if word in _SUMS:
            number = self.of_type(self.nested(self.value), "a number")
            return _Term(-number if word == "-" else number, "a number")
        if word == "abs" and self.tokens[self.position : self.position + 1] == ["("]:
            return _Term(self.of_type(self.nested(self.value), "a number").abs(), "a number")
        if word in ("true", "false"):
            return _Term(pl.lit(word == "true"), "true or false")
        if word[0] in "\"'":
            return _Term(pl.lit(word[1:-1], pl.String), "text", text=word[1:-1])
        if word[0] in "0123456789.":
            return _Term(pl.lit(float(word), pl.Float64), "a number")
        if word == "null":
            self.fail("write `is null` or `is not null` to ask for missing values.")
        if word in _KEYWORDS or not (word[0] in "`_" or word[0].isalnum()):
            self.fail(f"{word!r} stands where a column or a value is needed.")
        return self.column(word.strip("`"))

    def column(self, name: str) -> _Term:
        if name not in self.schema:
            hint = suggest(name, [known for known in self.schema if not known.startswith("_")])
            self.fail(f'no column "{name}".{hint} Text needs quotes.')
        kind, expr = self.schema[name], pl.nth(list(self.schema).index(name))
        if kind.is_nested() or kind in (pl.Binary, pl.Object, pl.Duration):
            self.fail(f"the column {name} holds {kind}, which cannot be compared.")
        if kind.is_numeric():
            # Through text, so that a stored 0.1 of single precision equals the 0.1 that was typed.
            exact = expr.cast(pl.String) if kind == pl.Float32 else expr
            return _Term(exact.cast(pl.Float64), "a number", name)
        if kind == pl.Boolean:
            return _Term(expr, "true or false", name)
        return _Term(expr.cast(pl.String), "text", name)
