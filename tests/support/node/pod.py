"""What the kubelet does for one pod, in its order."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.support.cluster import path_of
from tests.support.namespaces import HUB_IPV4
from tests.support.node import downward
from tests.support.node.container import Container
from tests.support.node.runtime import ContainerProcess
from tests.support.node.volumes import NotThereError, Volume

_TICK, _VOLUME_PERIOD, _BACK_OFF = 0.05, 3, 1


class Pod:
    """`events` has what befell its containers, in order: "app runs", "app exits 0"."""

    def __init__(self, node, manifest):
        self.manifest, self.metadata, self.spec = manifest, manifest["metadata"], manifest["spec"]
        self.name, self.namespace = self.metadata["name"], self.metadata["namespace"]
        self.path = f"{path_of(manifest)}/{self.name}"
        self.containers, self.events, self.phase, self.is_ready = {}, [], "Pending", False
        self.is_deleted, self._node, self._cluster = False, node, node.cluster
        self._folder = node.folder / self.metadata["uid"]
        self._inits, self._mains, self._volumes = [], [], {}
        self._deadline, self._reported, self._refreshed = float("inf"), None, 0
        self._ending = threading.Event()

    def exec(self, container, *command):
        return self.containers[container].process.exec(*command)

    def log(self, container):
        return self.containers[container].process.log

    def end(self, grace):
        self._deadline = min(self._deadline, time.monotonic() + grace)
        self._ending.set()
        if not grace:
            for container in list(self.containers.values()):
                if container.is_running:
                    container.process.send_signal(signal.SIGKILL)

    def run(self):
        """Until the pod has finished, or has been ended."""
        self._prepare()
        try:
            while not self._ending.wait(_TICK) and self._step():
                self._report()
            self._stop_containers()
        finally:
            for container in self.containers.values():
                if container.process.is_running:
                    container.process.kill()
        self.phase = "Succeeded" if all(item.exit_code == 0 for item in self._mains) else "Failed"
        self._report()

    def _prepare(self):
        self.network = self._node.new_network(self.spec)
        self.address = self.network.ipv4
        for plugin in self._node.plugins:
            plugin(self)
        self.manifest["status"] |= {"podIP": self.address, "podIPs": [{"ip": self.address}]}
        self.manifest["status"] |= {"hostIP": HUB_IPV4, "hostIPs": [{"ip": HUB_IPV4}]}
        for spec in self.spec.get("volumes", ()):
            folder = self._folder / "volumes" / spec["name"]
            self._volumes[spec["name"]] = Volume(self._cluster, self.manifest, spec, folder)
        links = self._node.service_variables(
            self.namespace if self.spec["enableServiceLinks"] else ""
        )
        self._inits = [self._container(spec, links) for spec in self.spec.get("initContainers", ())]
        self._mains = [self._container(spec, links) for spec in self.spec["containers"]]
        self.containers = {item.name: item for item in self._inits + self._mains}
        search = f"{self.namespace}.svc.cluster.local svc.cluster.local cluster.local"
        for name, text in {
            "resolv.conf": f"search {search}\nnameserver {HUB_IPV4}\noptions ndots:5\n",
            "hosts": f"127.0.0.1 localhost\n{self.address} {self.name}\n",
        }.items():
            (self._folder / name).write_text(text)
            (self._folder / name).chmod(0o644)

    def _container(self, spec, links):
        mounts = [
            (f"/etc/{name}", f"{self._folder}/{name}", True) for name in ("resolv.conf", "hosts")
        ]
        for mount in spec.get("volumeMounts", ()):
            volume = self._volumes[mount["name"]]
            read_only = mount.get("readOnly") or not volume.is_writable
            source = volume.folder / mount.get("subPath", "")
            mounts.append((mount["mountPath"], str(source), read_only))
        folder = self._folder / f"{self.name}.{spec['name']}"
        image = self._node.image(spec["image"])
        variables = downward.variables_of(self.manifest, spec, links, self._look_up)
        process = ContainerProcess(
            folder, self.manifest, spec, image, self.network, variables, mounts
        )
        self._node.world.programs.append(process)
        return Container(spec, process, self._node.hub, self.address, self._note)

    def _look_up(self, reference):
        """As with a kubelet, no container starts until the key is there."""
        path = f"/api/v1/namespaces/{self.namespace}/configmaps/{reference['name']}"
        while not self._ending.is_set():
            if reference["key"] in (data := (self._cluster.get(path) or {}).get("data", {})):
                return data[reference["key"]]
            self._ending.wait(_TICK)
        return ""

    def _note(self, *words):
        self.events.append(" ".join(words))

    def _step(self):
        """Whether there is more to do."""
        if not self._has_volumes():
            return True
        for container in self.containers.values():
            container.observe()
        for container in self._inits:
            self._keep_running(container, "Always" if container.is_sidecar else "OnFailure")
            if self.phase == "Pending" and not (
                container.has_started if container.is_sidecar else container.exit_code == 0
            ):
                return container.is_running or container.is_sidecar
        for container in self._mains:
            self._keep_running(container, self.spec["restartPolicy"])
        self.phase = "Running"
        return any(container.is_running for container in self._mains)

    def _keep_running(self, container, policy):
        if container.is_running or self._ending.is_set():
            return
        retries = policy == "OnFailure" and self.spec["restartPolicy"] != "Never"
        is_owed_another = policy == "Always" or (retries and container.exit_code)
        if not container.starts or (is_owed_another and not self._ending.wait(_BACK_OFF)):
            container.start()

    def _has_volumes(self):
        if time.monotonic() > self._refreshed + _VOLUME_PERIOD:
            with suppress(NotThereError):
                for volume in self._volumes.values():
                    volume.refresh()
                self._refreshed = time.monotonic()
        return bool(self._refreshed)

    def _stop_containers(self):
        """Every preStop hook starts at once. Native sidecars get their signal last, in reverse."""
        self.end(self.spec["terminationGracePeriodSeconds"])
        sidecars = [item for item in reversed(self._inits) if item.is_sidecar]

        def stop(container, after):
            if time.monotonic() < self._deadline:
                container.run_hook("preStop")
            for earlier in after:
                earlier.result()
            container.stop(lambda: self._deadline)

        with ThreadPoolExecutor(len(self.containers)) as threads:
            others = [item for item in self.containers.values() if not item.is_sidecar]
            stops = [threads.submit(stop, item, []) for item in others]
            for sidecar in sidecars:
                stops.append(threads.submit(stop, sidecar, stops.copy()))
            for each in stops:
                each.result()

    def _report(self):
        serving = [item for item in self._inits if item.is_sidecar] + self._mains
        is_ready = all(item.is_ready for item in serving)
        conditions = {"PodScheduled": True, "ContainersReady": is_ready, "Ready": is_ready}
        status = self.manifest["status"] | {
            "phase": self.phase,
            "conditions": [{"type": name, "status": str(met)} for name, met in conditions.items()],
            "initContainerStatuses": [item.status for item in self._inits],
            "containerStatuses": [item.status for item in self._mains],
        }
        if status != self._reported:
            patch = {"metadata": {"uid": self.metadata["uid"]}, "status": status}
            code, body = self._cluster.request("PATCH", f"{self.path}/status", patch)
            assert code in (200, 404, 409), body  # it may have been removed by force
            self._reported, self.is_ready = status, is_ready
