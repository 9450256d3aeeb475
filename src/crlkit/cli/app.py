"""How every command's arguments are parsed and its help is laid out."""

from cyclopts import App, Parameter


def new_app(name: str, summary: str | None = None) -> App:
    return App(
        name=name,
        help=summary,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), show_default=lambda value: str(value) if value else None),
        result_action="return_value",
    )
