"""What an Istio mesh may have that we would not honour."""

import json
import subprocess

import pytest

from tests.istiod.check.checking import assert_says, deployment, invoke, istiod, lines, mesh_map
from tests.istiod.translate.gateway_api.gateways import gateway, listener
from tests.support import upstream
from tests.support.cluster import core, service


def annotated(**annotations):
    return lines(deployment(annotations=annotations))


def of_gateway_api(kind, name, **spec):
    return core(kind, name, "shop", spec=spec) | {"apiVersion": "gateway.networking.k8s.io/v1"}


def test_every_annotation_that_the_injector_refuses_or_ignores():
    found = annotated(
        **{
            "sidecar.istio.io/interceptionMode": "TPROXY",
            "inject.istio.io/templates": "sidecar,custom",
            "traffic.sidecar.istio.io/excludeInboundPorts": "http",
            "sidecar.istio.io/proxyCpu": "1",
            "sidecar.istio.io/proxyImageType": "distroless",
            "sidecar.istio.io/extraStatTags": "a",
            "sidecar.istio.io/proxyMemory": "1Gi",
            "sidecar.istio.io/logLevel": "info",
            "sidecar.istio.io/statsInclusionPrefixes": "http",
            "example.com/owner": "shop",
        }
    )

    assert_says(
        found,
        ("error", "annotations.sidecar.istio.io/interceptionMode:", "refuses the pod"),
        ("error", "annotations.inject.istio.io/templates:"),
        ("error", "excludeInboundPorts: ", "expected ports"),
        ("warning", "did you mean sidecar.istio.io/proxyCPU?"),
        ("warning", "proxyImageType", "no effect"),
        ("warning", "extraStatTags", "ISTIO_BOOTSTRAP_OVERRIDE"),
    )


def test_a_pod_with_no_sidecar_is_left_alone():
    assert annotated(**{"sidecar.istio.io/inject": "false", "sidecar.istio.io/proxyCPU": "x"}) == []
    assert annotated(**{"prometheus.io/port": "80,81"}) == []
    injected = core("Namespace", "shop", None, {"istio-injection": "enabled"})
    scraped = deployment(annotations={"prometheus.io/port": "80,81"})
    assert_says(lines(injected, scraped), ("warning", "prometheus.io/port"))


def test_proxy_config_goes_to_the_agents_own_checks():
    fields = {
        "concurrency": 2,
        "drainDuration": "soon",
        "privateKeyProvider": {"cryptomb": {}},
        "proxyHeaders": {"server": {"disabled": True}},
        "proxyMetadata": {
            "COMPLIANCE_POLICY": "fips-140-2",
            "SECRET_TTL": "1h",
            "ISTIO_META_IDLE_TIMEOUT": "24",
        },
    }
    expected = [
        ("error", "drainDuration", "would not start"),
        ("error", "COMPLIANCE_POLICY", "would not start"),
        ("warning", "privateKeyProvider"),
        ("warning", "ISTIO_META_IDLE_TIMEOUT", "no effect"),
    ]

    assert_says(annotated(**{"proxy.istio.io/config": json.dumps(fields)}), *expected)
    pod = deployment(annotations={"sidecar.istio.io/logLevel": "info"})
    assert_says(lines(mesh_map(defaultConfig=fields), pod), *expected)


def test_mesh_settings_in_a_file_have_lines(tmp_path):
    (path := tmp_path / "mesh").write_text("trustDomain: a.example\nproxyHttpPort: 1\n")
    given = json.dumps(service("web"))

    assert (
        f"{path}:2: warning: proxyHttpPort"
        in invoke("-", "--mesh-config", path, stdin=given).stdout
    )
    path.write_text("{}\n---\n[")
    assert invoke("-", "--mesh-config", path, stdin=given).exit_code == 3
    path.write_text("trustDomain: a.example\noutboundTrafficPolicy:\n  mode: REGISTRY\n")
    refused = invoke("-", "--mesh-config", path, stdin=given).stdout
    assert f"{path}:3: error" in refused
    assert "did you mean REGISTRY_ONLY?" in refused


def test_istiods_flags_and_variables():
    flags = ("discovery", "--domain", "corp.example", "--tls-min-version=1.3", "--profile", "--new")
    variables = {
        "PILOT_ENABLE_AMBIENT": "true",
        "PILOT_ENABLE_QUIC_LISTENERS": "true",
        "MAX_WORKLOAD_CERT_TTL": "48h",
        "PILOT_CERT_PROVIDER": "istiod",
    }

    assert_says(
        lines(istiod(*flags, **variables)),
        ("error", "args[3]: --tls-min-version"),
        ("warning", "args[4]: --profile"),
        ("warning", "args[5]: --new"),
        ("error", "ambient mode"),
        ("warning", "env[1]: PILOT_ENABLE_QUIC_LISTENERS"),
        ("note", "MAX_WORKLOAD_CERT_TTL is not carried over"),
    )


def test_the_injectors_templates_and_values():
    data = {
        "config": json.dumps({"policy": "enabled", "templates": {"sidecar": "", "spire": ""}}),
        "values": json.dumps({"global": {"proxy": {"excludeIPRanges": "10.0.0.0/8"}}}),
    }

    assert_says(
        lines(core("ConfigMap", "istio-sidecar-injector", "istio-system", data=data)),
        ("warning", "the custom template spire"),
        ("warning", "set injector.excludeIPRanges"),
    )


def test_the_usual_spire_template_is_built_in():
    data = {"config": json.dumps({"templates": {"spire": "csi: {driver: csi.spiffe.io}"}})}

    assert lines(core("ConfigMap", "istio-sidecar-injector", "istio-system", data=data)) == []
    assert annotated(**{"inject.istio.io/templates": "sidecar,spire"}) == []


def test_kubernetes_own_objects():
    misplaced, spread = deployment(), service("api")
    misplaced["metadata"]["annotations"] = {"sidecar.istio.io/inject": "false"}
    spread["metadata"]["annotations"] = {"alpha.istio.io/canonical-serviceaccounts": "api"}

    assert_says(
        lines(
            *(misplaced, spread),
            service("web", sessionAffinity="ClientIP"),
            service("odd", ports=[{"port": "http"}]),
            core("Namespace", "a", None, {"istio.io/dataplane-mode": "ambient"}),
            core("Namespace", "b", None, {"istio.io/dataplane-mode": "none"}),
        ),
        ("warning", "it belongs under spec.template.metadata"),
        ("warning", "canonical-serviceaccounts"),
        ("warning", "spec.sessionAffinity: not supported"),
        ("warning", "spec.ports[0].port", "not checked further"),
        ("error", "Namespace a:", "ambient"),
    )


def test_an_experimental_route_counts_unless_another_controller_serves_it():
    assert_says(
        lines(
            gateway(listener("http"), name="ours", gatewayClassName="istio"),
            of_gateway_api("Gateway", "theirs", gatewayClassName="nginx"),
            *(
                of_gateway_api("TCPRoute", name, parentRefs=[{"name": name}])
                for name in ("ours", "theirs", "unknown")
            ),
            of_gateway_api("UDPRoute", "mesh", parentRefs=[{"kind": "Service", "name": "web"}]),
        ),
        ("error", "TCPRoute shop/ours"),
        ("warning", "TCPRoute shop/unknown"),
        ("error", "UDPRoute shop/mesh"),
    )


@pytest.mark.loopback
@upstream.needs_upstream
def test_a_stock_istios_only_error_is_that_its_gateway_can_read_the_ca():
    command = [upstream.FOLDER / "istioctl", "manifest", "generate"]
    variables = {"CLOUD_PLATFORM": "none", "KUBECONFIG": "/dev/null"}
    manifests = subprocess.check_output(command, env=variables, text=True)

    result = invoke("-", stdin=manifests)

    findings = json.loads(invoke("--json", "-", stdin=manifests).stdout)["findings"]
    assert [item["code"] for item in findings if item["severity"] == "error"] == [
        "ca-secret-exposed"
    ]
    assert "istio-ingressgateway" in result.stdout
    assert "istio-system/istiod" not in result.stdout
    assert "istio-sidecar-injector" not in result.stdout
