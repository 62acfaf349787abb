"""The stand-in node, with the release's programs in the images that have its tag."""

import os
import subprocess

from meshpass_cli.demo.processes import packaged_envoy
from tests.support.node import Node, images
from tests.upgrade.versions import NEW, OLD


class TwoVersionsNode(Node):
    def image(self, name):
        kind, _, tag = name.rpartition("/")[2].partition(":")
        if tag != OLD.number:
            return super().image(name)
        with self._lock:
            if name not in self._images:
                self._images[name] = _released(kind, self.folder / "images" / f"{kind}-{tag}")
        return self._images[name]

    def shell(self, script, version=NEW, check=True):
        """In a clone of that version, with its `meshpass`. Returns all that it printed."""
        path = f"{version.environment / 'bin'}{os.pathsep}{self._variables['PATH']}"
        done = subprocess.run(
            [*self.hub.prefix(), "sh", "-ec", script],
            cwd=version.source,
            env=self._variables | {"PATH": path, "COLUMNS": "200"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=400,
        )
        self.until(lambda: True)
        assert not check or done.returncode == 0, f"{script}\n{done.stdout}"
        return done


def version_of(pod):
    """Returns the tag of its istiod or sidecar."""
    container = pod.containers.get("istio-proxy") or pod.containers["discovery"]
    return container.spec["image"].rpartition(":")[2]


def _released(kind, folder):
    part, user = {"istiod": ("istiod", 65532), "sidecar": ("agent", 1337)}[kind]
    image = images.Image(folder, [f"meshpass-{part}"], user)
    image.add_python(OLD.source / "meshpass", OLD.source / part / f"meshpass_{part}")
    image.lent["/opt/dependencies"] = OLD.libraries
    main = f"from meshpass_{part}.main import main\nmain()"
    image.add_script(f"meshpass-{part}", main)
    if kind == "sidecar":
        image.add_script("pilot-agent", main)
        image.variables["XTABLES_LOCKFILE"] = "/dev/null"
        image.add_program("envoy", packaged_envoy())
    return image.finished()
