"""The variables that govern the registration of VMs."""

from meshpass._internal.settings import Setting, Settings, boolean, duration


class RegistrationSettings(Settings):
    is_enabled = Setting(
        "PILOT_ENABLE_WORKLOAD_ENTRY_AUTOREGISTRATION",
        boolean,
        "true",
        "Create a WorkloadEntry for a VM that asks to join a WorkloadGroup. If this is false, "
        "istiod refuses such a VM.",
    )
    grace_seconds = Setting(
        "PILOT_WORKLOAD_ENTRY_GRACE_PERIOD",
        duration(at_least=0.1),
        "10s",
        "How long istiod keeps an auto-registered WorkloadEntry after its proxy disconnects.",
    )
