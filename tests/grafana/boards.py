"""Reads the committed dashboards as Grafana does."""

import json
import re
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "grafana"
BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*/*.json"))}


def panels(board):
    """Those in collapsed rows too."""
    nested = [inner for panel in board["panels"] for inner in panel.get("panels", [])]
    return [panel for panel in board["panels"] + nested if panel["type"] != "row"]


def variables(board):
    return {variable["name"]: variable for variable in board["templating"]["list"]}


def interpolate(query, board, chosen):
    """Variables that are not chosen are at All. One that takes several values becomes a regex."""

    def value(match):
        if match[1] == "__rate_interval":
            return "10m"
        variable = variables(board)[match[1]]
        if match[1] not in chosen:
            return variable["allValue"]
        text = chosen[match[1]]
        return re.sub(r"[$^*{}\[\]+?.()|]", r"\\\\\g<0>", text) if variable["multi"] else text

    return re.sub(r"\$(\w+)", value, query)
