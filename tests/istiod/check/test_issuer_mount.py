"""`meshpass check` finds the istiod that a mistake in its issuer's mount would stop."""

import pytest

from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.installation.issuer_mount import issuer_mount_problems
from meshpass_istiod.check.objects import CheckedObject
from meshpass_istiod.config.resources import Key
from tests.istiod.check.checking import istiod, lines


def test_the_command_names_a_folder_that_is_on_no_volume():
    assert any("ROOT_CA_DIR is on no volume" in x for x in lines(istiod(ROOT_CA_DIR="/etc/ca")))


@pytest.mark.parametrize(
    ("variables", "secrets", "expected"),
    [
        ({}, [], None),
        ({"ROOT_CA_DIR": "./etc/cacerts"}, ["cacerts"], None),
        ({"ROOT_CA_DIR": "/etc/cacert"}, ["cacerts"], "is on no volume"),
        ({"ROOT_CA_DIR": "/etc/cacerts"}, ["ca-certs"], "the Secret cacerts, which does not exist"),
        ({"ROOT_CA_DIR": ""}, ["cacerts"], "ROOT_CA_DIR is set, but empty"),
        ({"ROOTCA_DIR": "/etc/cacerts"}, [], "looks like ROOT_CA_DIR"),
        ({}, ["cacerts", "istio-ca-secret"], "if its keys are misnamed"),
    ],
)
def test_in_a_cluster_the_secret_counts_too(variables, secrets, expected):
    content, cluster = istiod(**variables), Inventory(is_cluster=True)
    pod = content["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "ca", "secret": {"secretName": "cacerts", "optional": True}}]
    [container] = pod["containers"]
    container["volumeMounts"] = [{"name": "ca", "mountPath": "/etc/cacerts"}]
    for name in secrets:
        cluster.add_other(CheckedObject(Key("Secret", "istio-system", name), {}))
    item = CheckedObject(Key("Deployment", "istio-system", "istiod", "apps"), content)

    problems = issuer_mount_problems(item, (), container, cluster, is_upgrade=True)
    found = [problem.message for problem in problems]

    assert [expected in message for message in found] == [True] * bool(expected)
