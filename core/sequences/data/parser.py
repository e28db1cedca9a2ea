"""Stored formulas read back from their text. Python's parser gives the tree; nothing is executed."""

import ast
from collections.abc import Sequence

import numpy as np

from core.errors import InputError
from core.files import quoted
from core.sequences.data.arrays import TERM_LIMIT, TERMS, Sequences
from core.sequences.data.formulas import Forest, Level, Op, evaluate
from core.sequences.recurrence import Recurrence

MAX_CHARACTERS = 500
INFIX = {ast.Add: Op.ADD, ast.Sub: Op.SUB, ast.Mult: Op.MUL, ast.Pow: Op.POWER}
CALLS = {"mod": Op.MOD, "periodic": Op.PERIODIC, "finite": Op.FINITE}
ANGLES = {"sin": Op.SIN, "cos": Op.COS}


def _tree(text: str) -> ast.expr:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the formula {quoted(text)} has more than {MAX_CHARACTERS} characters")
    try:
        return ast.parse(text.replace("^", "**"), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{quoted(text)} is not a formula") from error


def _node(node: ast.expr) -> tuple[Op, int, list[ast.expr]]:
    """Its operator, its value if it is a constant, and its operands."""
    match node:
        case ast.Constant(int(value)) if value < TERM_LIMIT:
            return Op.CONSTANT, value, []
        case ast.Name("x"):
            return Op.X, 0, []
        case ast.Call(ast.Name("prime"), [ast.Name("x")], []):
            return Op.PRIME, 0, []
        case ast.BinOp(left, op, right) if type(op) in INFIX:
            return INFIX[type(op)], 0, [left, right]
        case ast.Call(ast.Name(name), [left, right], []) if name in CALLS:
            return CALLS[name], 0, [left, right]
        case ast.Call(ast.Name(name), [ast.BinOp(unit, ast.Mult(), turns)], []) if name in ANGLES:
            if ast.unparse(unit) == "pi / 2":
                return ANGLES[name], 0, [turns]
    raise InputError(f"{quoted(ast.unparse(node))} is in none of the grammars")


def parse_forest(formulas: Sequence[str]) -> Forest:
    forest, nodes = [], list(map(_tree, formulas))
    while nodes:
        ops, constants, operands = zip(*map(_node, nodes), strict=True)
        forest.append(Level(np.array(ops), np.array(constants)))
        nodes = [operand for group in operands for operand in group]
    return forest


def _recurrence_terms(text: str) -> list[int]:
    try:
        coefficients, terms = (
            list(map(int, part)) for part in ast.literal_eval(text.removeprefix("recurrence"))
        )
    except (SyntaxError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{quoted(text)} is not a recurrence") from error
    terms += Recurrence(tuple(coefficients)).extend(terms, TERMS)
    return terms[: next((place for place, term in enumerate(terms) if abs(term) >= TERM_LIMIT), None)]


def sequences_of(formulas: Sequence[str]) -> Sequences:
    """The sequence that each stored formula gives."""
    recurrent = np.array([text.startswith("recurrence") and len(text) <= MAX_CHARACTERS for text in formulas])
    texts = np.array(formulas, object)
    parts = [Sequences.from_lists([_recurrence_terms(text) for text in texts[recurrent]])]
    if not recurrent.all():
        parts.append(Sequences.unlabelled(*evaluate(parse_forest(texts[~recurrent].tolist()))[:2]))
    return Sequences.join(parts)[np.argsort(np.argsort(~recurrent, kind="stable"))]
