"""Every group of environment variables that istiod reads, for `--help` and `meshpass check`."""

from meshpass_istiod.authn.settings import AuthnSettings
from meshpass_istiod.autoregistration.settings import RegistrationSettings
from meshpass_istiod.ca.keys.cluster_settings import ClusterKeySettings
from meshpass_istiod.ca.keys.hsm.settings import HsmSettings
from meshpass_istiod.inject.settings import WebhookSettings
from meshpass_istiod.serving.settings import LimitSettings
from meshpass_istiod.settings.environment import Environment
from meshpass_istiod.settings.federation import FederationSettings
from meshpass_istiod.settings.jwt import JwtSettings

VARIABLES = (
    Environment,
    LimitSettings,
    AuthnSettings,
    JwtSettings,
    FederationSettings,
    ClusterKeySettings,
    HsmSettings,
    RegistrationSettings,
    WebhookSettings,
)
