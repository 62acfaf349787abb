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
ANY_RELEASE = {"namespace": "any-namespace", "revision": "any-revision"}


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
    return output_of("helm", *command, *flags, cluster=cluster, stdin=_as_text(values))


def uninstall(cluster, release="meshpass", namespace=HOME):
    return output_of("helm", "uninstall", release, f"--namespace={namespace}", cluster=cluster)


def render(*kinds, namespace=HOME, **values):
    """The objects of those kinds, or all. The caller may change them."""
    needs.tool("helm")  # also if another test has filled the cache
    items = json.loads(_rendered(namespace, _as_text(values)))
    return [item for item in items if not kinds or item["kind"] in kinds]


def permissions(variables):
    """The account and its roles, renamed to suit an istiod's variables: helm then runs once."""
    kinds = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")
    text = json.dumps(render(*kinds, **ANY_RELEASE))
    revision = variables.get("REVISION") or "default"
    names = {
        "istio-ca-root-cert-any-revision": variables.get(
            "PILOT_CA_CERT_CONFIGMAP", "istio-ca-root-cert"
        ),
        "istio-ca-crl-any-revision": variables.get("PILOT_CRL_CONFIGMAP", "istio-ca-crl"),
        "meshpass-injector-any-revision-any-namespace": variables.get(
            "INJECTION_WEBHOOK_CONFIG_NAME"
        ),
        "meshpass-validator-any-revision-any-namespace": variables.get(
            "VALIDATION_WEBHOOK_CONFIG_NAME"
        ),
        "-any-revision": "" if revision == "default" else f"-{revision}",
        "any-revision": revision,
        "any-namespace": variables.get("POD_NAMESPACE", HOME),
    }
    for placeholder, name in names.items():
        text = text if name is None else text.replace(placeholder, name)
    return sorted(json.loads(text), key=lambda item: kinds.index(item["kind"]))


def _as_text(values):
    return json.dumps(values, ensure_ascii=False)  # YAML has no surrogate pairs


@functools.cache
def _rendered(namespace, values):
    command = ("template", "meshpass", CHART, f"--namespace={namespace}", "--values=-")
    text = output_of("helm", *command, stdin=values)
    return json.dumps(list(filter(None, yaml.load_all(text, yaml.CSafeLoader))))
