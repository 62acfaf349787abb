"""The webhooks answer any object, whatever the injector's settings are."""

import json
from types import SimpleNamespace

import msgspec
import pytest
import yaml
from hypothesis import given

from meshpass._internal.watched import Watched
from meshpass_istiod.inject import admission
from meshpass_istiod.inject.injector import Injector
from meshpass_istiod.inject.options import parse_options
from meshpass_istiod.inject.plan import Site
from meshpass_istiod.inject.validator import validate
from tests.bad_input.mutations import examples, mutated
from tests.bad_input.test_configuration import SEEDS, SETTINGS

OPTIONS = yaml.safe_load("""
version: 1
image: registry.example.com/sidecar:1
imagePullSecrets: [a]
resources: {requests: {cpu: 100m}, limits: {memory: 1Gi, cpu: 2}}
env: {A: 1}
neverInjectSelector: [{matchExpressions: [{key: a, operator: Exists}]}]
nativeSidecars: auto
excludeIPRanges: 10.0.0.0/8
excludeInboundPorts: "81,82"
""")
POD = yaml.safe_load("""
metadata:
  generateName: web-
  labels: {app: web, version: v1, pod-template-hash: x}
  ownerReferences: [{kind: ReplicaSet, name: web-x, controller: true}]
  annotations:
    proxy.istio.io/config: "{concurrency: 2, terminationDrainDuration: 5s, proxyMetadata: {A: b}}"
    inject.istio.io/templates: sidecar
    status.sidecar.istio.io/port: "15020"
    readiness.status.sidecar.istio.io/periodSeconds: "2"
    prometheus.io/port: "9090"
    sidecar.istio.io/proxyCPU: 100m
    sidecar.istio.io/nativeSidecar: "true"
    sidecar.istio.io/logLevel: info
    sidecar.istio.io/userVolume: '{"a": {"emptyDir": {}}}'
    sidecar.istio.io/userVolumeMount: '[{"name": "a", "mountPath": "/a"}]'
    traffic.sidecar.istio.io/excludeInboundPorts: "81"
    traffic.sidecar.istio.io/excludeInterfaces: eth1
    traffic.sidecar.istio.io/includeOutboundIPRanges: 10.0.0.0/8
spec:
  serviceAccountName: web
  restartPolicy: Always
  hostNetwork: false
  terminationGracePeriodSeconds: 30
  securityContext: {runAsUser: 5, sysctls: [{name: a, value: b}]}
  imagePullSecrets: [{name: b}]
  volumes: [{name: b}]
  initContainers: [{name: first, restartPolicy: Always, startupProbe: {tcpSocket: {port: 1}}}]
  containers:
  - name: app
    ports: [{name: http, containerPort: 80, protocol: TCP}]
    readinessProbe: {httpGet: {port: http, httpHeaders: [{name: a, value: b}]}, timeoutSeconds: 2}
    livenessProbe: {grpc: {port: 81}}
    lifecycle: {preStop: {httpGet: {port: 80, path: /}}}
  - name: istio-proxy
    image: auto
    args: [a]
    env: [{name: ISTIO_KUBE_APP_PROBERS, value: "{}"}]
    ports: [{containerPort: 15090}]
    resources: {limits: {cpu: "1"}}
    securityContext: {runAsUser: 7, capabilities: {add: [A]}}
    volumeMounts: [{name: b, mountPath: /b}]
    lifecycle: {preStop: {exec: {command: [a]}}}
""")


def injector(options):
    nothing = SimpleNamespace(items={})
    cluster = SimpleNamespace(watch=lambda *_: nothing, namespaces=nothing)
    site = Site("default", "istiod.example.com:15012", "cluster.local", "roots", "crls")
    text = yaml.dump(options, Dumper=yaml.CSafeDumper)
    followed = SimpleNamespace(current=lambda: parse_options(text, "the ConfigMap"))
    return Injector(cluster, site, Watched(SETTINGS), followed, tuple, "variables").admit


def verdict(judge, **fields):
    content = json.dumps({"uid": "1", "namespace": "shop", **fields})
    try:
        request = msgspec.json.decode(content, type=admission.AdmissionRequest)
    except ValueError:
        return None  # the port answers 400
    answer = json.loads(msgspec.json.encode(admission._verdict(judge, request)))
    assert answer["allowed"] or answer["status"]["message"]
    return answer


def test_the_seeds_are_admitted():
    assert verdict(injector(OPTIONS), object=POD)["patch"]
    assert all(verdict(validate, object=item)["allowed"] for item in SEEDS)


@pytest.mark.parametrize(("digits", "refusal"), [(250_000, "a quantity"), (2**18, "256 KiB")])
def test_a_long_annotation_is_refused_without_a_long_search(digits, refusal):
    pod = POD | {"metadata": {"annotations": {"sidecar.istio.io/proxyCPU": "1" * digits + "x"}}}
    assert refusal in verdict(injector(OPTIONS), object=pod)["status"]["message"]


@pytest.mark.parametrize("letter", "aé")
def test_a_pods_annotations_may_have_256_kib(letter):
    def answer(name):
        text = letter * ((2**18 - 2) // len(letter.encode()))
        return verdict(injector(OPTIONS), object=POD | {"metadata": {"annotations": {name: text}}})

    assert answer("ab")["patch"]
    assert "256 KiB" in answer("abc")["status"]["message"]


def test_a_pod_may_have_64_levels():
    pod = POD | {"status": json.loads("[" * 63 + "]" * 63)}
    assert verdict(injector(OPTIONS), object=pod)["patch"]
    pod = POD | {"status": json.loads("[" * 64 + "]" * 64)}
    assert "64 levels" in verdict(injector(OPTIONS), object=pod)["status"]["message"]


@examples(100)
@given(mutated(POD))
def test_a_pod_is_injected_or_refused(pod):
    verdict(injector(OPTIONS), object=pod)


@examples(40)
@given(mutated(OPTIONS))
def test_the_injectors_settings_are_used_or_refused(options):
    verdict(injector(options), object=POD)


@examples(60)
@given(mutated(*({"object": item, "oldObject": json.loads(json.dumps(item))} for item in SEEDS)))
def test_a_resource_is_admitted_or_refused(request):
    verdict(validate, **request)
