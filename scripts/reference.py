"""Writes the Python reference from the docstrings, and the command reference from the parser.

python -m scripts.reference
"""

import inspect
import re
from pathlib import Path

import click
import griffe

import spantrial as st
from spantrial.cli import cli
from spantrial.tracing import RecordingSpan

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "docs" / "reference"
PACKAGES = {"spantrial": "sdk", "spantrial_collector": "collector", "spantrial_evalrules": "evalrules"}
NOTICE = "<!-- Made by `make reference`. Edit the source, not this file. -->"
WIDTH = 90
# A name goes under the first heading for which it, or the module that defines it, has one of these starts.
HEADINGS = {
    "Tracing": ("spantrial.tracing",),
    "Specs": ("spantrial_evalrules.specs",),
    "Runs, monitors and replays": ("st.evals.", "st.sql", "spantrial.trials.replay"),
    "Rules": ("st.rules.", "spantrial_evalrules.judge", "spantrial_evalrules.rules"),
    "Task suites": ("spantrial.trials",),
    "Errors": ("spantrial_evalrules.errors",),
    "Results and statistics": ("",),
}
# Returned, but there is nothing to do with them beyond what their function says.
OPAQUE = {"PythonRule", "ScopeBlock", "SpanBlock", "SplitBlock"}
# The span's other methods are for the SDK itself.
ONLY_MEMBERS = {"RecordingSpan": {"trace_id", "set_input", "set_output", "set_model", "set_usage", "fail"}}


def public_names():
    """Each function and class, with all the names that it has, the shortest first."""
    found = {}
    modules = {
        "st": st,
        "st.evals": st.evals,
        "st.rules": st.rules,
        "st.stats": st.stats,
        "st.errors": st.errors,
    }
    for prefix, module in modules.items():
        for name in sorted(getattr(module, "__all__", dir(module)), key=str.lower):
            if not name.startswith("_") and not inspect.ismodule(value := getattr(module, name)):
                found.setdefault(value, []).append(f"{prefix}.{name}")
    return found


def prose(text):
    """A docstring's text as Markdown, with what would be markup escaped outside code."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [re.sub(r"[*\[\]]", r"\\\g<0>", part).replace("<", "&lt;") for part in parts[::2]]
    return "".join(parts)


def described(docstring):
    for section in docstring.parse("google", warnings=False) if docstring else []:
        if section.kind.value == "text":
            yield prose(section.value)
        elif section.kind.value == "admonition":
            yield prose(f"{section.title}: {section.value.description}")
        else:
            yield "\n".join(item_of(section.kind.value, item) for item in section.value)


def item_of(kind, item):
    if kind in ("parameters", "attributes"):
        label = f"`{item.name}`"
    else:
        label = f"Raises `{item.annotation}`" if kind == "raises" else kind.capitalize()
    return f"- {label}: {prose(' '.join(item.description.split()))}"


def parameters_of(function):
    starred = False
    for each in function.parameters:
        star = {"variadic positional": "*", "variadic keyword": "**"}.get(each.kind.value, "")
        if each.kind.value == "keyword-only" and not starred:
            yield "*"
        starred |= each.kind.value in ("keyword-only", "variadic positional")
        if each.name not in ("self", "cls") and not each.name.startswith("_"):
            yield star + typed(each.name, each.annotation, None if star else each.default)


def typed(name, annotation, default):
    if isinstance(default, griffe.ExprName) and default.name.isupper() and default.resolved:
        default = default.resolved.value  # a constant of its module
    default = re.sub(r"^(Field\(|lambda).*", "...", str(default)) if default is not None else None
    return name + (f": {annotation}" if annotation else "") + (f" = {default}" if default else "")


def signature(name, entry):
    if entry.is_function:
        parameters, end = list(parameters_of(entry)), f" -> {entry.returns}" if entry.returns else ""
        name = f"await {name}" if "async" in entry.labels else name
    else:
        parameters, end = arguments_of_class(entry), ""
    line = f"{name}({', '.join(parameters)}){end}"
    if len(line) > WIDTH:
        line = f"{name}(\n" + "".join(f"    {each},\n" for each in parameters) + f"){end}"
    return f"```python3\n{line}\n```"  # a `python` block would be run as an example


def arguments_of_class(entry):
    """A pydantic model has no `__init__` in its source, and takes its fields."""
    fields = [
        typed(each.name, each.annotation, each.value)
        for each in entry.attributes.values()
        if each.annotation and "instance-attribute" in each.labels and not each.name.startswith("_")
    ]
    parameters = list(parameters_of(entry["__init__"])) if "__init__" in entry.all_members else []
    return ["*", *fields] if fields and all(each.startswith("**") for each in parameters) else parameters


def section_of(names, entry, has_page):
    """`has_page` tells which base classes are described on their own."""
    yield f"### {names[0]}"
    if names[0].startswith("st.") and (entry.is_function or arguments_of_class(entry)):
        yield signature(names[0], entry)
    yield from described(entry.docstring)
    if names[1:]:
        yield f"Also named `{'`, `'.join(names[1:])}`."
    if entry.is_class:
        bases = [base for base in entry.mro() if not has_page(base)]
        members = {name: each for owner in (*reversed(bases), entry) for name, each in owner.members.items()}
        shown = ONLY_MEMBERS.get(entry.name, members)
        for name, member in members.items():
            if name.startswith("_") or name not in shown or not member.docstring:
                continue
            if member.is_function:
                yield signature(f"{entry.name}.{name}", member)
                yield from described(member.docstring)
            elif member.is_attribute:
                yield f"`{entry.name}.{name}`: " + "\n\n".join(described(member.docstring))


def returned_classes(entry, loaded):
    """Those of ours that the return annotation names."""
    parts = entry.returns.iterate() if entry.is_function and isinstance(entry.returns, griffe.Expr) else []
    for part in parts:
        if isinstance(part, griffe.ExprName) and part.canonical_path.startswith("spantrial"):
            found = loaded[part.canonical_path]
            found = found.final_target if found.is_alias else found
            if found.is_class and found.docstring and found.name not in OPAQUE:
                yield found


def python_page():
    loader = griffe.GriffeLoader(search_paths=[ROOT / folder for folder in PACKAGES.values()])
    for package in PACKAGES:
        loader.load(package)
    loaded = loader.modules_collection
    named = {f"{value.__module__}.{value.__name__}": names for value, names in public_names().items()}
    returned = {each.path: [each.name] for path in named for each in returned_classes(loaded[path], loaded)}
    returned[f"{RecordingSpan.__module__}.RecordingSpan"] = ["RecordingSpan"]  # what `with st.span` gives
    named = named | {path: names for path, names in returned.items() if path not in named}

    groups = {heading: [] for heading in HEADINGS}
    for path, names in named.items():
        heading = next(
            h for h, starts in HEADINGS.items() if any(n.startswith(starts) for n in (path, *names))
        )
        groups[heading] += section_of(names, loaded[path], lambda base: base.path in named)
    parts = [
        "# Python reference",
        NOTICE,
        "Every public name, after `import spantrial as st`. A class with no `st.` before it is one that "
        "you are given, and do not make. `help()` and an editor's hover show the same text.",
    ]
    for heading, sections in groups.items():
        parts += [f"## {heading}", *sections]
    return "\n\n".join(parts) + "\n"


def helps(command, name, parent=None):
    context = click.Context(command, parent, name, terminal_width=100, help_option_names=[])
    yield f"{'##' if parent is None or parent.parent is None else '###'} {context.command_path}"
    yield f"```text\n{command.get_help(context)}\n```"
    if isinstance(command, click.Group):
        for each in command.list_commands(context):
            yield from helps(command.get_command(context, each), each, context)


def cli_page():
    parts = ["# Command reference", NOTICE, "This is what `--help` prints.", *helps(cli, "spantrial")]
    return "\n\n".join(parts) + "\n"


PAGES = {"python.md": python_page, "cli.md": cli_page}

if __name__ == "__main__":
    for file, make in PAGES.items():
        (FOLDER / file).write_text(make())
