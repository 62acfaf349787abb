"""What a container is told about its pod: variables, and the values of the downward API."""

import json
import math
import re
from fractions import Fraction

ALLOCATABLE = {"cpu": "2", "memory": "8Gi", "pods": "110"}
_UNITS = {"m": Fraction(1, 1000), "": 1, "k": 10**3, "M": 10**6, "G": 10**9}
_UNITS |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


def expand(text, variables):
    """$(NAME) stays as it is if there is no such variable, and $$ is one $."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda match: "$" if match[0] == "$$" else variables.get(match[1], match[0]),
        text,
    )


def variables_of(pod, container, services, look_up):
    """`look_up` returns the value of a reference to a ConfigMap."""
    assert "envFrom" not in container
    found = {}
    for entry in container.get("env", ()):
        if reference := entry.get("valueFrom", {}).get("configMapKeyRef"):
            found[entry["name"]] = look_up(reference)
        elif "valueFrom" in entry:
            found[entry["name"]] = value_of(entry["valueFrom"], pod, container["name"])
        else:
            found[entry["name"]] = expand(entry.get("value", ""), services | found)
    return services | found


def service_variables(services):
    """The links that a container gets to Services, in part."""
    found = {}
    for service in services:
        name, spec = service["metadata"]["name"].upper().replace("-", "_"), service["spec"]
        if spec.get("clusterIP", "None") != "None":
            address, port = spec["clusterIP"], spec["ports"][0]["port"]
            found |= {f"{name}_SERVICE_HOST": address, f"{name}_SERVICE_PORT": str(port)}
            found[f"{name}_PORT"] = f"tcp://{address}:{port}"
    return found


def value_of(source, pod, container_name=None):
    if "fieldRef" in source:
        return _field(pod, source["fieldRef"]["fieldPath"])
    reference = source["resourceFieldRef"]
    name = reference.get("containerName") or container_name
    containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    (resources,) = (item.get("resources", {}) for item in containers if item["name"] == name)
    bound, resource = reference["resource"].split(".")
    default = ALLOCATABLE[resource] if bound == "limits" else "0"
    amount = _quantity(resources.get(bound, {}).get(resource, default))
    return str(math.ceil(amount / (_quantity(reference.get("divisor", "1")) or 1)))


def _field(pod, path):
    part, name, key = re.fullmatch(r"(\w+)\.(\w+)(?:\['(.*)'\])?", path).groups()
    value = pod[part].get(name, {})
    if key:
        return value.get(key, "")
    if isinstance(value, dict):
        return "\n".join(f"{key}={json.dumps(value[key])}" for key in sorted(value))
    return value if isinstance(value, str) else ",".join(item["ip"] for item in value)


def _quantity(text):
    number, unit = re.fullmatch(r"([\d.]+)(\w*)", text).groups()
    return Fraction(number) * _UNITS[unit]
