"""Packs folders as images that containerd can import."""

import hashlib
import json
import platform
import shutil

from tests.cluster.lab import dockerfile, node, tools

REPOSITORY, TAG = "localhost/stallwatch", "lab"


def stallwatch_image(context, folder):
    stage = dockerfile.build(context, folder / "stages")
    archive = _pack(stage.root, f"{REPOSITORY}:{TAG}", stage.config, folder / "stallwatch")
    shutil.rmtree(folder / "stages")
    return archive


def sandbox_image(folder):
    root = folder / "sandbox-root"
    root.mkdir()
    shutil.copy(tools.DEBIAN / "bin/busybox", root / "sleep")
    return _pack(root, node.SANDBOX_IMAGE, {"Entrypoint": ["/sleep", "365d"]}, folder / "sandbox")


def _pack(root, name, config, folder):
    folder.mkdir()
    tools.run("tar", "--create", "--file", folder / "layer.tar", "--directory", root, ".")
    with open(folder / "layer.tar", "rb") as layer:
        digest = hashlib.file_digest(layer, "sha256").hexdigest()
    image = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    (folder / "image.json").write_text(json.dumps(image))
    manifest = [{"RepoTags": [name], "Config": "image.json", "Layers": ["layer.tar"]}]
    (folder / "manifest.json").write_text(json.dumps(manifest))

    archive = folder.with_suffix(".tar")
    parts = ("manifest.json", "image.json", "layer.tar")
    tools.run("tar", "--create", "--file", archive, "--directory", folder, *parts)
    shutil.rmtree(folder)
    return archive
