"""Manifests of what users run, and calls between their pods."""

import json
from typing import NamedTuple

from tests.support.cluster import core, service

IMAGE = "registry.example.com/application:1"


def template(name, annotations=None, **container):
    container = {"name": "app", "image": IMAGE, **container}
    return {
        "metadata": {"labels": {"app": name}, "annotations": annotations or {}},
        "spec": {"serviceAccountName": name, "containers": [container]},
    }


def deployment(name, namespace, annotations=None, **container):
    """With its account, and a Service on port 80."""
    pods = template(name, annotations, ports=[{"name": "http", "containerPort": 8080}], **container)
    spec = {"selector": {"matchLabels": {"app": name}}, "template": pods}
    return [
        core("ServiceAccount", name, namespace),
        service(name, namespace),
        core("Deployment", name, namespace, spec=spec) | {"apiVersion": "apps/v1"},
    ]


def job(name, namespace, annotations=None, **container):
    pods = template(name, annotations, **container)
    pods["spec"]["restartPolicy"] = "Never"
    spec = {"backoffLimit": 0, "template": pods}
    return [
        core("ServiceAccount", name, namespace),
        core("Job", name, namespace, spec=spec) | {"apiVersion": "batch/v1"},
    ]


class Answer(NamedTuple):
    status: int  # 0 if there was none
    caller: str | None = None  # the SPIFFE id that the server's sidecar verified


def call(pod, url):
    """From the pod's application."""
    output = pod.exec("app", "curl", "-s", "--max-time", 15, "-w", "\n%{http_code}", url).stdout
    body, _, status = output.rpartition("\n")
    return Answer(200, caller_in(body)) if status == "200" else Answer(int(status))


def caller_in(body):
    return (
        json.loads(body)["headers"].get("x-forwarded-client-cert", "").partition("URI=")[2] or None
    )


def identity(pod, domain="cluster.local"):
    return f"spiffe://{domain}/ns/{pod.namespace}/sa/{pod.spec['serviceAccountName']}"
