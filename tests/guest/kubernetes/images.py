"""Builds both images from deploy/Dockerfile with buildah, and the others that the node needs.

Nothing is pulled. The base images are made here, in the shape of the public ones: Debian 13 with
conda-forge's Python in /usr/local, and the Envoy that the other tests use.
"""

import shutil
import ssl
import tempfile
from pathlib import Path

import yaml

from meshpass_cli.demo.processes import packaged_envoy
from tests.guest.image import CACHE, cached, run
from tests.support import needs
from tests.support.chart import CHART, ROOT
from tests.support.node.workloads import IMAGE as APPLICATION

STORAGE = CACHE / "buildah/storage"
PAUSE = "localhost/pause:1"
_PYTHON, _ENVOY = "localhost/python:3.11", "localhost/envoy:1"
_ROOTS = "/etc/ssl/certs/ca-certificates.crt"
# The public image has none of these either, or nothing here uses them.
_LEFT_OUT = (
    *("dev/*", "usr/share/doc/*", "usr/share/info/*", "usr/share/locale/*", "usr/share/man/*"),
    *("var/cache/apt/*.bin", "var/cache/apt/archives/*.deb", "var/lib/apt/lists/*_*"),
    *("usr/local/conda-meta", "usr/local/include", "usr/local/share", "usr/local/man"),
    *("usr/local/lib/python3.1", "usr/local/lib/*.a", "usr/local/**/__pycache__"),
    *("usr/local/lib/libicu*", "usr/local/lib/libt[ck]*", "usr/local/lib/t[ck]*"),
)
_PYTHON_FILE = f"""
FROM scratch
COPY . /
ENV PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
ENV PIP_CERT={_ROOTS} SSL_CERT_FILE={_ROOTS}
"""
_PAUSE_FILE = f"""
FROM {_PYTHON}
USER 65535:65535
ENTRYPOINT ["sleep", "infinity"]
"""
# It builds on the Dockerfile's first stage, whose bytecode lets Python start sooner.
_APPLICATION_FILE = """
FROM localhost/base:1
RUN apt-get update && apt-get install --yes --no-install-recommends curl && rm -r /var/lib/apt/lists
COPY application.py /opt/
RUN printf '#!/bin/sh\\nexec python3 /opt/application.py\\n' > /usr/local/bin/application \\
    && chmod 755 /usr/local/bin/application /opt/application.py
USER 1000
CMD ["application"]
"""


def build_all():
    """Returns the names of the images that the node needs."""
    needs.root("build images")
    needs.programs("buildah", package="buildah")
    needs.programs("debootstrap", package="debootstrap")
    if _PYTHON not in buildah("images", "--format={{.Name}}:{{.Tag}}").split():
        _build_text(_PYTHON, _PYTHON_FILE, cached("python-image", _add_python))
    envoy = Path(packaged_envoy())
    _build_text(_ENVOY, f"FROM scratch\nCOPY {envoy.name} /usr/local/bin/envoy", envoy.parent)
    hub = yaml.safe_load((CHART / "values.yaml").read_text())["hub"]
    tag = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    ours = {target: f"{hub}/{target}:{tag}" for target in ("istiod", "sidecar")}
    bases = f"--build-arg=PYTHON_IMAGE={_PYTHON}", f"--build-arg=ENVOY_IMAGE={_ENVOY}"
    for target, name in {"base": "localhost/base:1", **ours}.items():
        _build(name, ROOT / "deploy/Dockerfile", ROOT, f"--target={target}", *bases)
    _build_text(APPLICATION, _APPLICATION_FILE, ROOT / "tests/support/node")
    _build_text(PAUSE, _PAUSE_FILE, ROOT / "tests/support/node")
    return [*ours.values(), APPLICATION, PAUSE]


def buildah(*arguments):
    folders = f"--root={STORAGE}", f"--runroot={CACHE}/buildah/run"
    # Its mounts end with this namespace, even if it is interrupted.
    return run("unshare", "--mount", "buildah", *folders, "--storage-driver=overlay", *arguments)


def _build(name, file, context, *flags):
    # A chroot has this machine's network, so buildah sets up none. Packages come from where this
    # machine gets them, which may need its roots.
    roots = f"--volume={ssl.get_default_verify_paths().cafile or _ROOTS}:{_ROOTS}:ro"
    options = "--pull=never", "--isolation=chroot", "--network=host", "--layers", roots
    buildah("build", *options, *flags, f"--tag={name}", f"--file={file}", context)


def _build_text(name, text, context):
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        _build(name, file.name, context)


def _bootstrap(root):
    unshare = "unshare", "--mount", "--pid", "--kill-child", "--mount-proc"
    packages = "--include=ca-certificates,netbase,tzdata"
    run(*unshare, "debootstrap", "--variant=minbase", packages, "trixie", root)


def _add_python(root):
    needs.programs("micromamba", package="micromamba")
    run("cp", "-a", "--reflink=auto", cached("trixie-minimal", _bootstrap), root)
    shutil.rmtree(root / "usr/local")
    run(
        *("micromamba", "create", "--quiet", "--yes", "--always-copy", "--no-pyc"),
        *(f"--prefix={root}/usr/local", "--relocate-prefix=/usr/local"),
        *("--override-channels", "--channel=conda-forge", "python=3.11", "pip"),
    )
    run("rm", "-rf", *(path for pattern in _LEFT_OUT for path in root.glob(pattern)))
