"""The variables that govern the registration of VMs."""

from meshpass._internal.settings import Setting, Settings, boolean, duration


class RegistrationSettings(Settings):
    is_enabled = Setting(
        "PILOT_ENABLE_WORKLOAD_ENTRY_AUTOREGISTRATION",
        boolean,
        "true",
        "false refuses a proxy that asks to be registered in a WorkloadGroup.",
    )
    grace_seconds = Setting(
        "PILOT_WORKLOAD_ENTRY_GRACE_PERIOD",
        duration(at_least=0.1),
        "10s",
        "How long a registered WorkloadEntry outlasts its proxy's connection.",
    )
