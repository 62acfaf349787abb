"""Gives buildah's images to the guest's containerd, already unpacked.

The emulated processor would take a quarter of an hour to unpack them. So containerd imports each
image with its real configuration, but with layers that hold only their own names. The real layers,
which buildah keeps as overlayfs folders too, then take their places.
"""

import hashlib
import io
import json
import tarfile

from tests.guest.image import run
from tests.guest.kubernetes.images import STORAGE, buildah

_FOLDER = "/var/lib/images"
# This runs in the guest.
IMPORT = f"""
ctr --namespace=k8s.io images import {_FOLDER}/images.tar
for name in /var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/*/fs/*; do
    rm "$name"
    mv -T "{_FOLDER}/${{name##*/}}" "${{name%/*}}"
done
"""


def add_images(root, names):
    """Puts these images in a guest's root folder, for IMPORT."""
    folder = root / _FOLDER.lstrip("/")
    folder.mkdir()
    files, manifest = {}, []
    for name in names:
        image = json.loads(buildah("inspect", "--type=image", name))
        layers = _layers_of(image["FromImageID"])
        for layer in set(layers) - files.keys():
            run("cp", "-a", "--reflink=auto", STORAGE / "overlay" / layer / "diff", folder / layer)
            files[layer] = _tar({layer: b""})
        config = json.loads(image["Config"])
        digests = [f"sha256:{hashlib.sha256(files[layer]).hexdigest()}" for layer in layers]
        config["rootfs"]["diff_ids"] = digests
        files[image["FromImageID"]] = json.dumps(config).encode()
        manifest.append({"Config": image["FromImageID"], "RepoTags": [name], "Layers": layers})
    files["manifest.json"] = json.dumps(manifest).encode()
    (folder / "images.tar").write_bytes(_tar(files))


def _layers_of(image_id):
    """Returns the ids of an image's layers, lowest first."""
    images, layers = (
        {item["id"]: item for item in json.loads((STORAGE / path).read_text())}
        for path in ("overlay-images/images.json", "overlay-layers/layers.json")
    )
    found = [images[image_id]["layer"]]
    while parent := layers[found[0]].get("parent"):
        found.insert(0, parent)
    return found


def _tar(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()
