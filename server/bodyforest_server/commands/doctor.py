"""`bodyforest doctor`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from bodyforest_server.commands.options import Model


def doctor(
    model: Model = "default",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say which back ends, drivers and cameras work, and what to install for the others."""
    from bodyforest_models import load_model
    from bodyforest_protocol import UnavailableError
    from bodyforest_server.checkup import check_backends, check_machine
    from bodyforest_server.tables import print_table

    backends = list(check_backends(load_model(model)))
    rows = [asdict(finding) for finding in (*backends, *check_machine())]
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        print_table("This machine", [row | {"works": "yes" if row["works"] else "no"} for row in rows])
    if not any(finding.works for finding in backends):
        raise UnavailableError("no back end works")
