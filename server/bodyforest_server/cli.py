"""The `bodyforest` program: its commands, and how their failures are shown."""

import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from bodyforest_server.commands.bench import bench
from bodyforest_server.commands.calibrate import calibrate
from bodyforest_server.commands.demo import demo
from bodyforest_server.commands.doctor import doctor
from bodyforest_server.commands.evaluate import evaluate
from bodyforest_server.commands.export import export
from bodyforest_server.commands.inspect import inspect
from bodyforest_server.commands.options import expand_groups
from bodyforest_server.commands.record import record
from bodyforest_server.commands.recover import recover
from bodyforest_server.commands.serve import serve
from bodyforest_server.commands.study import study
from bodyforest_server.commands.synth import synth
from bodyforest_server.commands.track import track
from bodyforest_server.commands.train import train
from bodyforest_server.commands.watch import watch

#: The optional packages, by the extra that installs each.
_EXTRAS = {
    **dict.fromkeys(("anny", "matplotlib", "pybvh", "torch"), "train"),
    "pyrealsense2": "realsense",
}

#: Options that describe one run. A variable left in the shell must not redirect its output, or cut it short.
_ONE_RUN = {"as_json", "count", "folder", "maps", "onnx", "output", "seconds", "seed", "start"}
#: Options that say where to write. Given twice, one that takes one value would silently write only the last.
_PLACES = {"folder", "maps", "onnx", "output"}
#: Options whose variable may not be empty, as after `$(cat missing)`: it would count as unset, and protect nothing.
_PROTECTIONS = {"token", "token_file", "tls_cert", "tls_key", "tls_client_ca", "tls_ca"}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


class _Command(TyperCommand):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        for option in self.params:
            if isinstance(option, TyperOption) and option.name in _ONE_RUN:
                option.allow_from_autoenv = False

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if option.name in _PLACES and not option.multiple and given.count(option) > 1:
                ctx.fail(f"{option.opts[0]} may be given only once")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        from bodyforest_protocol import InputError

        for variable in (f"BODYFOREST_{name.upper()}" for name in _PROTECTIONS & ctx.params.keys()):
            if os.environ.get(variable) == "":
                raise InputError(f"{variable} is empty: give it a value, or unset it")
        return super().invoke(ctx)


def register(command: Callable[..., None]) -> None:
    """Add a command, named as its function. An option `--some-name` also reads BODYFOREST_SOME_NAME."""
    app.command(cls=_Command, context_settings={"auto_envvar_prefix": "BODYFOREST"})(expand_groups(command))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"bodyforest {version('bodyforest')}")
        raise typer.Exit


@app.callback()
def bodyforest(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Body part maps and 3D joints from depth cameras."""


# One line a command, in the order of the help.
register(demo)
register(track)
register(serve)
register(watch)
register(record)
register(recover)
register(calibrate)
register(synth)
register(train)
register(evaluate)
register(study)
register(export)
register(inspect)
register(bench)
register(doctor)


def _cause(error: Exception) -> str | None:
    """The line that a user should see, or None for a fault of ours, which keeps its traceback."""
    from bodyforest_protocol.errors import BodyforestError, how_to_install

    if isinstance(error, BodyforestError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename and error.strerror else str(error)
    if isinstance(error, ModuleNotFoundError) and (package := str(error.name).partition(".")[0]) in _EXTRAS:
        extra = _EXTRAS[package]
        return f"this needs {package}, from the `{extra}` extra: {how_to_install(extra)}"
    return None


def main() -> None:
    logging.basicConfig(format="%(message)s")
    for package in ("bodyforest", "bodyforest_client", "bodyforest_models", "bodyforest_server", "bodyforest_training"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app(prog_name="bodyforest")  # Typer ends quietly on Ctrl-C and on a broken pipe.
    except Exception as error:
        cause = _cause(error)
        if cause is None:
            raise
        sys.exit(f"bodyforest: {' '.join(cause.splitlines())}")
