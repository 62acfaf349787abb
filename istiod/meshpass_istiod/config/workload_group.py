"""WorkloadGroup: the template of the entries that VMs register."""

from typing import Any

from meshpass_istiod.config.fields import Labels, Model, require
from meshpass_istiod.config.workload_entry import WorkloadTemplate


class GroupMetadata(Model, frozen=True):
    labels: Labels = {}
    annotations: Labels = {}


class GroupTemplate(WorkloadTemplate, frozen=True):
    def __post_init__(self) -> None:
        super().__post_init__()
        require(not self.address, "address", "leave it out: each workload brings its own")


class WorkloadGroup(Model, frozen=True):
    template: GroupTemplate
    metadata: GroupMetadata = GroupMetadata()
    probe: dict[str, Any] | None = None  # the agent runs it, from its own copy
