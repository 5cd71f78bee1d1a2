"""The library's messages, with flags and commands in place of Python's arguments and calls."""

import re
import sys

_OPTIONS = (
    "weights|subset|vcov|cluster|contrasts|tol|level|psi|tau|se|penalty|mix|grid|folds|seed|free|"
    "unseen|invalid|scale|against|adjust|cost|method|rate|steps|start|fixed|population|batch_size|"
    "every_update|decorrelate|sep|decimal|encoding|sheet|names|dates|skip|rows|missing|quote|"
    "by|first_year|time|unit|lags|window|min_rows"
)
_VALUE = r"""(?:'[^']*'|"[^"]*"|\[[^]]*\]|[\w.+-]*\w)"""
_VERBS = "must|cannot|has|names|gives|takes|is"
_COMMANDS = {
    "lm": "fit",
    "rlm": "rlm",
    "rq": "rq",
    "lasso": "lasso",
    "ridge": "ridge",
    "rolling": "rolling",
}


def _flag(name: str, value: str = "") -> str:
    if value in ("True", "False"):
        return f"--{'no-' * (value == 'False')}{name.replace('_', '-')}"
    value = re.sub(r"[][ ]", "", value) if value.startswith("[") else value
    bare = value[1:-1] if re.fullmatch(r"""['"][\w.-]+['"]""", value) else value
    return f"--{name.replace('_', '-')} {bare}".rstrip()


def as_flags(message: str) -> str:
    """Users' own text is in quotes, and is passed over."""

    def rewritten(found: re.Match[str]) -> str:
        if found["command"]:
            return f"timsah {_COMMANDS[found['command']]}"
        if (name := found["named"]) and not any(a.startswith(_flag(name)) for a in sys.argv):
            return name  # a column may be called `time` or `start`
        if name := found["name"] or found["named"]:
            return _flag(name, found["value"] or "")
        return found[0]

    patterns = (
        r"""(?<!\w)'[^'\n]*'(?!\w)|"[^"\n]*\"""",
        rf"\b(?P<name>{_OPTIONS})=(?!=)(?P<value>{_VALUE})?",
        rf"(?P<named>^(?:{_OPTIONS})(?= (?:{_VERBS})\b)|\bsubset(?= ['\"]))",
        rf"\b(?P<command>{'|'.join(_COMMANDS)})\(\)",
    )
    plain = re.sub(r"fit\.update\(([^)]*)\)", r"a fit with \1", message).replace(
        ", cluster=None", ""
    )
    return re.sub("|".join(patterns), rewritten, plain)
