"""`spantrial demo`."""

import os
import tempfile
import threading
from pathlib import Path

import click

INTRODUCTION = """\
This agent is simulated: it calls no model, and seeded chance decides what it does.
Two versions of it answer the same {tickets} support tickets. The SDK, the store and the rules are real.
"""
EXPLAINED = "The gain in task completion hides a loss. `spantrial explain` says where, and why:"


@click.command("demo")
@click.option("--data-dir", metavar="FOLDER", help="Keep the traces here.  [default: a temporary folder]")
@click.option("--serve", is_flag=True, help="Then open it in the dashboard, until Ctrl-C.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="For --serve.  [default: a free one]",
)
@click.option("--no-browser", is_flag=True, help="With --serve, only print the address.")
def command(data_dir: str | None, serve: bool, port: int, no_browser: bool) -> None:
    """Compare two versions of a simulated agent.

    It needs no key and no server.
    """
    from spantrial.demo import TICKETS, run_demo

    # Settings meant for a real agent must not send the demo's traces anywhere, or spend money on them.
    for name in [name for name in os.environ if name.startswith(("SPANTRIAL_", "OTEL_"))]:
        del os.environ[name]
    click.echo(INTRODUCTION.format(tickets=TICKETS))
    with tempfile.TemporaryDirectory(prefix="spantrial-demo-") as scratch:
        folder = Path(data_dir or scratch).expanduser().absolute()
        comparison, explanation = run_demo(folder)
        click.echo(f"{comparison}\n\n{EXPLAINED}\n\n{explanation}")
        if serve:
            _serve(folder, port, no_browser)
        else:
            click.echo("\nTo look through these flips, groups and traces: spantrial demo --serve")


def _serve(folder: Path, port: int, no_browser: bool) -> None:
    from spantrial.demo import monitor_demo
    from spantrial.demo.agent import NAME
    from spantrial_collector.serve import serve
    from spantrial_collector.server.settings import Settings

    def show(url: str) -> None:
        page = f"{url}/agent?id={NAME}"
        click.echo(f"\nThe dashboard is at {page} (Ctrl-C stops it)")
        if not no_browser:
            threading.Thread(target=click.launch, args=[page], daemon=True).start()

    monitor_demo()
    click.echo()
    serve(folder, Settings(port=port, grpc_port=0), show)
