"""The files that `make generate` writes. Helm reads only inside a chart, so it gets copies."""

import json
from pathlib import Path

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana import alerts
from grafana.boards import cost, fleet, health, node, workloads
from grafana.layout import assemble

_BOARDS = {"fleet": fleet, "node": node, "workloads": workloads, "cost": cost, "health": health}


def files(root: Path) -> dict[Path, str]:
    rules = yaml.safe_dump(alerts.rule_file(), sort_keys=False, width=100)
    texts = {"alerts.yaml": f"# Generated from grafana/alerts.py by `make generate`.\n{rules}"}
    for name, module in _BOARDS.items():
        dashboard = json.dumps(assemble(name, module.board()), cls=JSONEncoder, indent=1)
        texts[f"dashboards/{name}.json"] = f"{dashboard}\n"
    folders = (root / "grafana", root / "helm/stallwatch/files")
    return {folder / name: text for folder in folders for name, text in texts.items()}
