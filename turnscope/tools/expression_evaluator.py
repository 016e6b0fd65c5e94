"""Arithmetic expression evaluation over the AST, with a limit on the magnitude of every intermediate value."""

import ast
import math
import operator
import unicodedata
from collections.abc import Callable

from turnscope.tools.tool import ToolError

MAX_EXPRESSION_LENGTH = 500
MAX_DIGITS = 300

_OPERATOR_ALIASES = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**"})
_CONSTANTS = {"pi": math.pi, "e": math.e}


def _compute_power(base: float, exponent: float) -> float:
    if base and exponent * math.log10(abs(base)) > MAX_DIGITS:
        raise OverflowError
    return base**exponent if isinstance(exponent, int) else math.pow(base, exponent)


def _round_number(number: float, digits: int = 0) -> float:
    # Rounding an integer computes 10 ** -digits first, so `digits` needs a lower bound.
    return round(number, max(digits, -MAX_DIGITS - 1))


_OPERATORS: dict[type[ast.AST], Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _compute_power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., float]] = {"sqrt": math.sqrt, "abs": abs, "round": _round_number, "log": math.log}
_SYNTAX_HINT = f"Use numbers, brackets, + - * / // % ** and {', '.join(_FUNCTIONS)}, as in (2 + 3) * 4."


def evaluate_expression(expression: str) -> tuple[float, list[float]]:
    """Return the value of `expression` and its numeric literals, from left to right."""
    if len(expression) > MAX_EXPRESSION_LENGTH:
        raise ToolError(f"The expression is longer than {MAX_EXPRESSION_LENGTH} characters.")
    operands: list[float] = []

    def evaluate_node(node: ast.expr) -> float:
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                operands.append(number)
                result = number
            case ast.Name(id=name) if name in _CONSTANTS:
                result = _CONSTANTS[name]
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                result = _OPERATORS[type(op)](evaluate_node(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                result = _OPERATORS[type(op)](evaluate_node(left), evaluate_node(right))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in _FUNCTIONS:
                result = _FUNCTIONS[name](*[evaluate_node(arg) for arg in args])
            case _:
                raise SyntaxError
        return _check_magnitude(result)

    # NFKC turns full-width digits into ASCII, but would also turn 2² into 22.
    normalized_expression = "".join(
        unicodedata.normalize("NFKC", character) if "！" <= character <= "～" else character for character in expression
    )
    try:
        tree = ast.parse(normalized_expression.translate(_OPERATOR_ALIASES).strip(), mode="eval")
        return normalize_number(evaluate_node(tree.body)), operands
    except ZeroDivisionError:
        raise ToolError("Division by zero has no result.") from None
    except OverflowError:
        raise ToolError(f"A number has more than {MAX_DIGITS} digits.") from None
    except SyntaxError, ValueError, TypeError, RecursionError:
        raise ToolError(f"That expression cannot be worked out. {_SYNTAX_HINT}", retryable=True) from None


def _check_magnitude(number: float) -> float:
    if not abs(number) < 10**MAX_DIGITS:
        raise OverflowError
    return number


def normalize_number(number: float) -> float:
    """Remove floating-point noise: return 0.3 for 0.1 + 0.2, and 4 for 8 / 2."""
    if isinstance(number, int):
        return number
    if not math.isfinite(number):
        raise ToolError("The result is too large to compute.")
    if number.is_integer():
        return int(number) if abs(number) <= 2**53 else number
    return float(f"{number:.15g}")
