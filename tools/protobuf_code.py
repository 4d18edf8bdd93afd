"""Python code for the .proto files."""

import subprocess
import sys
import tempfile
from pathlib import Path


def files(root: Path) -> dict[Path, str]:
    sources = [f"stallwatch_proto/{path.name}" for path in sorted(root.glob("proto/*.proto"))]
    with tempfile.TemporaryDirectory() as folder:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-Istallwatch_proto={root / 'proto'}"]
        subprocess.run(
            [*protoc, f"--python_out={folder}", f"--pyi_out={folder}", *sources], check=True
        )
        return {
            root / "proto" / path.relative_to(folder): path.read_text()
            for path in Path(folder).glob("stallwatch_proto/*")
        }
