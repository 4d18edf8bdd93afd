"""Follows the project's Dockerfile, step by step, with chroot in place of a Docker engine.

Only the base image differs: conda-forge's Python, BusyBox and this machine's C library stand in.
"""

import json
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from tests.cluster.lab import tools

_BASE_PYTHON = tools.TOOLS / "python"
_WHEELS = tools.TOOLS / "wheels"
_SYSTEM_LIBRARIES = (
    *("ld-linux*", "libc.so.*", "libm.so.*", "libdl.so.*", "libpthread.so.*", "librt.so.*"),
    *("libutil.so.*", "libresolv.so.*", "libstdc++.so.*", "libgcc_s.so.*", "libz.so.*"),
)


@dataclass
class Stage:
    root: Path
    variables: dict = field(default_factory=lambda: {"PATH": "/usr/local/bin:/bin"})
    config: dict = field(default_factory=lambda: {"WorkingDir": "/"})

    def path(self, name):
        return self.root / str(Path(self.config["WorkingDir"], name)).lstrip("/")


def build(context, folder):
    """Returns the last stage."""
    _download_wheels(context)
    stages = {}
    for instruction, argument in _instructions(context / "Dockerfile"):
        if instruction == "FROM":
            image, _, name = argument.partition(" AS ")
            stage = stages[name] = Stage(folder / f"stage-{len(stages)}")
            _lay_base(image, stage.root)
        elif instruction == "COPY":
            _copy(argument.split(), context, stages, stage)
        elif instruction == "RUN":
            _run(argument, stage)
        elif instruction == "ENV":
            for setting in argument.replace("$PATH", stage.variables["PATH"]).split():
                stage.variables.update([setting.split("=", 1)])
        elif instruction == "WORKDIR":
            stage.path(argument).mkdir(parents=True, exist_ok=True)
            stage.config["WorkingDir"] = argument
        elif instruction == "USER":
            stage.config["User"] = argument
        elif instruction in ("ENTRYPOINT", "CMD"):
            stage.config[instruction.capitalize()] = json.loads(argument)
        else:
            assert instruction == "EXPOSE", f"the lab cannot follow {instruction}"
    stage.config["Env"] = [f"{name}={value}" for name, value in stage.variables.items()]
    return stage


def _instructions(path):
    for line in path.read_text().replace("\\\n", " ").splitlines():
        if line and not line.startswith("#"):
            yield line.split(" ", 1)


def _download_wheels(context):
    """The steps themselves run with no network."""
    pip = (_BASE_PYTHON / "bin/python", "-m", "pip", "download", "--quiet", "--dest", _WHEELS)
    tools.run(*pip, "--constraint", context / "constraints.txt", "hatchling", context)


def _lay_base(image, root):
    version = re.fullmatch(r"python:(\d\.\d+)-slim.*", image)[1]
    assert (_BASE_PYTHON / f"bin/python{version}").exists(), f"the lab has no stand-in for {image}"
    libraries = root / tools.LIBRARY_FOLDER
    for path in (libraries, root / "bin", root / "etc", root / "tmp", root / "dev"):
        path.mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")

    tools.run("cp", "--archive", _BASE_PYTHON, root / "usr/local")
    for pattern in _SYSTEM_LIBRARIES:
        for library in Path("/", tools.LIBRARY_FOLDER).glob(pattern):
            shutil.copy(library, libraries)
    (root / "lib").symlink_to("usr/lib")
    (root / "lib64").symlink_to(tools.LIBRARY_FOLDER)

    busybox = shutil.copy(tools.DEBIAN / "bin/busybox", root / "bin")
    for applet in set(tools.run(busybox, "--list").split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")


def _copy(words, context, stages, stage):
    if words[0].startswith("--from="):
        origin = stages[words.pop(0).removeprefix("--from=")]
        sources = [origin.path(word) for word in words[:-1]]
    else:
        admitted = (context / ".dockerignore").read_text().split()
        assert all(f"!{word}" in admitted for word in words[:-1]), f".dockerignore hides {words}"
        sources = [context / word for word in words[:-1]]
    target = stage.path(words[-1])
    for source in sources:
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy(source, target)


def _run(command, stage):
    # Python finds its libraries through /proc/self/exe, and pip discards output into /dev/null.
    enter = f"""
        mount --mkdir -t proc proc '{stage.root}/proc'
        touch '{stage.root}/dev/null'; mount --bind /dev/null '{stage.root}/dev/null'
        mount --mkdir --bind -o ro '{_WHEELS}' '{stage.root}/mnt'
        exec chroot '{stage.root}' /bin/env -i "$@"
    """
    variables = stage.variables | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/mnt"}
    tools.run(
        *("unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"),
        *("sh", "-ec", enter, "sh"),
        *(f"{name}={value}" for name, value in variables.items()),
        *("/bin/sh", "-c", f"cd {stage.config['WorkingDir']} && {command}"),
    )
