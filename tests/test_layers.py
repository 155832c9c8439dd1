"""Imports run downward only."""

import ast
from pathlib import Path

import app

ROOT = Path(app.__file__).parent
LAYERS = [
    {"__main__"},
    {"cli", "main"},
    {"api", "console", "doctor"},
    {"services"},
    {"messages", "completions"},
    {"responses", "chat", "audit", "retrieval", "report"},
    {"tools", "auth", "reloading"},
    {"fitting", "journal"},
    {"upstream", "store", "encoders"},
    {"protocol", "settings", "observing"},
    {"config"},
    {"errors", "logs", "metrics", "__init__"},
]
LIBRARY_OWNERS = {
    "sqlalchemy": {"store"},
    "starlette": {"api", "console", "main"},
    "fastapi": {"api", "console", "main"},
    "aiohttp": {"upstream", "tools", "simulator"},
}


def imports():
    for path in ROOT.rglob("*.py"):
        part = path.relative_to(ROOT).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((part, [*node.module.split("."), alias.name]) for alias in node.names)


def test_each_part_imports_only_from_below():
    depth = {part: level for level, parts in enumerate(LAYERS) for part in parts}
    edges = {(part, module[1]) for part, module in imports() if module[0] == "app" and module[1] != part}

    assert {edge for edge in edges if "simulator" in edge} == {("cli", "simulator")}
    assert [(user, used) for user, used in edges - {("cli", "simulator")} if depth[user] >= depth[used]] == []


def test_each_outside_system_is_known_to_one_part():
    users = {(part, module[0]) for part, module in imports() if module[0] in LIBRARY_OWNERS}

    assert [(part, library) for part, library in users if part not in LIBRARY_OWNERS[library]] == []
