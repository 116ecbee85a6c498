"""Writes the reference pages from the docstrings and the commands' help: python -m tests.reference"""

import inspect
import re
from functools import cached_property

import typer

import tsna_sdk
from tests.benchmarks.pages import format_table, write_section
from tsna_sdk import Design, Event, Experiment, Outcome, TsnaError, planning, report, sync, tables
from tsna_tui.cli import COMMANDS, build_app
from tsna_tui.glossary import list_terms

# Methods that are not part of the public API, though their names have no underscore.
INTERNAL_HOOKS = {
    "apply_take_up",
    "get_stratum_sizes",
    "compute_population_mean",
    "compute_baseline_mean",
    "draw_values",
    "draw_sums",
    "model_post_init",
    "retain_fields",
    "list_personal_fields",
}
_HEADINGS = {"Args": "Argument", "Attributes": "Field", "Raises": "Raises"}


def get_public_members(owner):
    """Return the documented attributes of the class `owner`. `Experiment` has those of its bases too."""
    classes = owner.__mro__[:-1] if owner is Experiment else [owner]
    return {
        name: attribute
        for cls in classes
        for name, attribute in vars(cls).items()
        if not name.startswith("_") and name not in INTERNAL_HOOKS
    }


def _escape_cell(text):
    """Put `text` on one line, escaped for a Markdown table."""
    return " ".join(text.split()).replace("|", "\\|").replace("<", "&lt;")


def _render_docstring(docstring):
    prose, *sections = re.split(r"(?m)^(Args|Attributes|Returns|Raises|Example):\n", inspect.cleandoc(docstring))
    yield prose.strip()
    for kind, indented in zip(sections[::2], sections[1::2], strict=True):
        body = inspect.cleandoc("\n" + indented)
        if kind == "Example":
            yield f"```pycon\n{body}\n```"
        elif kind == "Returns":
            yield f"**Returns.** {_escape_cell(body)}"
        else:
            entries = re.findall(r"(?ms)^(\w+): (.*?)(?=^\w+: |\Z)", body)
            yield format_table(
                [_HEADINGS[kind], ""], [[f"`{name}`", _escape_cell(meaning)] for name, meaning in entries]
            )


def _format_signature(name, function):
    signature = inspect.signature(function)
    plain = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"`{name}{signature.replace(parameters=plain, return_annotation=signature.empty)}`"


def _render_entry(name, member, level="##"):
    yield f"{level} {name}"
    if inspect.isroutine(member):
        yield _format_signature(name.rpartition(".")[2], member)
    elif inspect.isclass(member) and issubclass(member, TsnaError):
        yield f"Derives from {' and '.join(f'`{base.__name__}`' for base in member.__bases__)}."
    yield from _render_docstring(member.__doc__)
    if not inspect.isclass(member):
        return
    members = get_public_members(member)
    properties = {
        key: attribute for key, attribute in members.items() if isinstance(attribute, property | cached_property)
    }
    if rows := [
        [f"`{key}`", _escape_cell(attribute.__doc__)] for key, attribute in properties.items() if attribute.__doc__
    ]:
        yield format_table(["Property", ""], rows)
    for key, attribute in members.items():
        if (isinstance(attribute, classmethod | staticmethod) or inspect.isfunction(attribute)) and attribute.__doc__:
            yield from _render_entry(f"{name}.{key}", getattr(member, key), "###")


def _render_module(module, is_included=lambda member: True):
    members = {name: getattr(module, name) for name in module.__all__}
    first = [cls.__name__ for cls in (Design, Outcome, Experiment, Event, TsnaError)]
    others = []
    for name in sorted(members, key=lambda name: (first.index(name) if name in first else len(first), name.lower())):
        if not is_included(member := members[name]) or inspect.ismodule(member):
            continue
        if getattr(member, "__module__", "").startswith("tsna_sdk"):
            yield from _render_entry(name, member)
        else:
            others.append(f"`{name}`" + (f", which is {member:.5g}" if isinstance(member, float) else ""))
    if others:
        yield from ("## Constants and types", "\n".join(f"- {line}" for line in others))


def _build_subclass_filter(kind):
    return lambda member: inspect.isclass(member) and issubclass(member, kind)


def _render_commands():
    commands, shared, group = typer.main.get_command(build_app()).commands, ("json", "operator"), None
    yield format_table(
        ["Option of most commands", ""],
        [_build_parameter_row(parameter) for parameter in commands["record"].params if parameter.name in shared],
    )
    for name, (command_group, _) in COMMANDS.items():
        if command_group != group:
            yield f"## {(group := command_group)}"
        summary, _, example = commands[name].help.partition("Example: ")
        yield from (f"### tsna {name}", _escape_cell(summary), f"```text\n{example.strip()}\n```")
        if rows := [
            _build_parameter_row(parameter) for parameter in commands[name].params if parameter.name not in shared
        ]:
            yield format_table(["Argument or option", ""], rows)


def _build_parameter_row(parameter):
    is_an_option = parameter.opts[0].startswith("-")
    names = [*parameter.opts, *parameter.secondary_opts] if is_an_option else [parameter.name.upper()]
    value = f" {parameter.metavar}" if is_an_option and parameter.metavar else ""
    default = f" The default is {parameter.default}." if parameter.default and parameter.default is not True else ""
    return [f"`{_escape_cell(', '.join(names) + value)}`", _escape_cell((parameter.help or "") + default)]


def build_pages():
    """Return the generated text of each reference page, by file name."""
    parts = {
        "commands.md": _render_commands(),
        "glossary.md": [format_table(["Term", "Meaning"], list_terms())],
        "sdk.md": _render_module(tsna_sdk, lambda member: not _build_subclass_filter((Event, TsnaError))(member)),
        "events.md": _render_module(tsna_sdk, _build_subclass_filter(Event)),
        "errors.md": _render_module(tsna_sdk, _build_subclass_filter(TsnaError)),
    }
    parts |= {
        f"{module.__name__.rpartition('.')[2]}.md": _render_module(module)
        for module in (tables, report, planning, sync)
    }
    return {name: "\n\n".join(blocks) for name, blocks in parts.items()}


if __name__ == "__main__":
    for page, text in build_pages().items():
        write_section(f"../reference/{page}", "reference", text)
