"""A pod's volumes, as folders on the host."""

import base64
import json
import os
from typing import NamedTuple

from tests.support import mounts
from tests.support.node import downward


class NotThereError(Exception):
    """The pod must wait for a ConfigMap, a Secret or a token."""


class _Contents(NamedTuple):
    files: dict  # from a name to its bytes and its mode
    group: int | None

    def write(self, folder):
        folder.mkdir()
        folder.chmod(0o755)
        for name, (content, mode) in self.files.items():
            (folder / name).write_bytes(content)
            (folder / name).chmod(mode if self.group is None else mode | 0o440)
            os.chown(folder / name, 0, self.group or 0)
        return folder


class Volume:
    def __init__(self, cluster, pod, spec, folder):
        self._cluster, self._pod, self.folder = cluster, pod, folder
        self._namespace = f"/api/v1/namespaces/{pod['metadata']['namespace']}"
        ((self._kind, self._spec),) = (item for item in spec.items() if item[0] != "name")
        self._group = pod["spec"].get("securityContext", {}).get("fsGroup")
        self._tokens, self._contents = {}, None
        self.is_writable = self._kind == "emptyDir"
        folder.mkdir(parents=True)
        os.chown(folder, 0, self._group or 0)
        folder.chmod(0o777 if self._group is None else 0o2777)

    def refresh(self):
        if self.is_writable:
            return
        sources = self._spec["sources"] if self._kind == "projected" else [{self._kind: self._spec}]
        files = {}
        for source in sources:
            ((kind, spec),) = source.items()
            modes = {item["path"]: item.get("mode") for item in spec.get("items", ())}
            for name, content in self._read(kind, spec).items():
                files[name] = content, modes.get(name) or self._spec["defaultMode"]
        if (contents := _Contents(files, self._group)) != self._contents:
            mounts.as_kubelet(self.folder, contents)
            self._contents = contents

    def _read(self, kind, spec):
        match kind:
            case "configMap":
                return self._keys(f"configmaps/{spec['name']}", spec, str.encode)
            case "secret":
                name = spec.get("secretName") or spec["name"]
                return self._keys(f"secrets/{name}", spec, base64.b64decode)
            case "downwardAPI":
                values = {
                    item["path"]: downward.value_of(item, self._pod) for item in spec["items"]
                }
                return {path: value.encode() for path, value in values.items()}
            case "serviceAccountToken":
                if spec["path"] not in self._tokens:
                    self._tokens[spec["path"]] = self._new_token(spec)
                return {spec["path"]: self._tokens[spec["path"]]}
        raise NotImplementedError(kind)

    def _keys(self, path, spec, decode):
        data = (self._cluster.get(f"{self._namespace}/{path}") or {}).get("data")
        if data is None and not spec.get("optional"):
            raise NotThereError(path)
        data = data or {}
        items = spec.get("items") or [{"key": key, "path": key} for key in data]
        return {item["path"]: decode(data[item["key"]]) for item in items if item["key"] in data}

    def _new_token(self, spec):
        pod = {key: self._pod["metadata"][key] for key in ("name", "uid")}
        request = {
            "audiences": [spec["audience"]] if "audience" in spec else [],
            "expirationSeconds": spec["expirationSeconds"],
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", **pod},
        }
        path = f"{self._namespace}/serviceaccounts/{self._pod['spec']['serviceAccountName']}/token"
        status, reply = self._cluster.request("POST", path, {"spec": request})
        if status == 404:  # the pod was deleted as it came
            raise NotThereError(path)
        assert status == 201, reply
        return json.loads(reply)["status"]["token"].encode()
