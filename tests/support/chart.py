"""The Helm chart, rendered or installed by the real `helm`."""

import functools
import json
import os
import subprocess
import tempfile
from pathlib import Path

import yaml

from tests.support import needs

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/meshpass"
HOME = "istio-system"


def run(tool, *arguments, cluster=None, stdin=""):
    """helm or kubectl, as the cluster's administrator, and with none of the user's own settings."""
    prefix = cluster.inside.prefix() if cluster and cluster.inside else []
    with tempfile.TemporaryDirectory() as empty:
        home = cluster.folder if cluster else Path(empty)
        return subprocess.run(
            [*prefix, needs.tool(tool), *map(str, arguments)],
            env={"PATH": os.environ["PATH"], "HOME": home, "KUBECONFIG": home / "kubeconfig"},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=100,
        )


def output_of(tool, *arguments, **options):
    done = run(tool, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(cluster, *flags, release="meshpass", namespace=HOME, **values):
    """Or upgrade."""
    command = ("upgrade", "--install", release, CHART, f"--namespace={namespace}", "--values=-")
    return output_of("helm", *command, *flags, cluster=cluster, stdin=json.dumps(values))


def uninstall(cluster, release="meshpass", namespace=HOME):
    return output_of("helm", "uninstall", release, f"--namespace={namespace}", cluster=cluster)


def render(*kinds, namespace=HOME, **values):
    """The objects of those kinds, or all. The caller may change them."""
    items = json.loads(_rendered(namespace, json.dumps(values)))
    return [item for item in items if not kinds or item["kind"] in kinds]


@functools.cache
def _rendered(namespace, values):
    command = ("template", "meshpass", CHART, f"--namespace={namespace}", "--values=-")
    text = output_of("helm", *command, stdin=values)
    return json.dumps(list(filter(None, yaml.load_all(text, yaml.CSafeLoader))))
