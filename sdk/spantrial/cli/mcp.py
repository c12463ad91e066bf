"""`spantrial mcp`."""

import click

from spantrial import target
from spantrial.cli.options import store_options
from spantrial_evalrules.errors import InvalidInput


@click.command("mcp")
@store_options
def command() -> None:
    """Give a coding agent read-only tools, over MCP.

    The agent starts this command, and speaks to it on standard input and output. A collector's key is read
    from SPANTRIAL_READ_KEY, else from SPANTRIAL_API_KEY.
    """
    try:
        import mcp  # noqa: F401
    except ImportError:
        raise InvalidInput(
            "This needs spantrial's `mcp` extra: pip install '.[mcp]' in its folder."
        ) from None
    from spantrial.mcp.server import make_server

    if read_key := target.key_from("SPANTRIAL_READ_KEY"):
        target.choose(target.current()._replace(api_key=read_key))
    make_server().run()
