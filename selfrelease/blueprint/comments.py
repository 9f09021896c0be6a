"""Source code without its comments, which cannot change what it does."""

import ast
from pathlib import PurePosixPath

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, is_token_subtype

LANGUAGES = {
    ".py": "python",
    **dict.fromkeys((".js", ".mjs", ".cjs"), "javascript"),
    ".ts": "typescript",
    ".sh": "bash",
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
    ".toml": "toml",
}
"""A model reads all of any other file, such as a prompt, whatever looks like a comment there."""


def without_comments(path: str, text: str, *, keep_docstrings: bool) -> str:
    if not (language := LANGUAGES.get(PurePosixPath(path).suffix)):
        return text
    if language == "python" and not keep_docstrings:
        text = _without_docstrings(text)
    tokens = get_lexer_by_name(language).get_tokens(text)
    return "".join("\n" if is_token_subtype(kind, Comment) else part for kind, part in tokens)


def _without_docstrings(source: str) -> str:
    """Pygments would take any long string at the start of a line for one."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return source
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
    return ast.unparse(tree)
