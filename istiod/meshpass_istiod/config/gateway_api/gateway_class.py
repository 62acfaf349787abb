"""GatewayClass: says which controller serves the Gateways of a class."""

from meshpass_istiod.config.fields import Model, Name
from meshpass_istiod.config.gateway_api.gateway import ParametersReference

CONTROLLER_NAME = "meshpass.io/gateway-controller"
CLASS_NAMES = ("meshpass", "istio")  # served unless a GatewayClass gives them to another


class GatewayClass(Model, frozen=True):
    controller_name: Name
    parameters_ref: ParametersReference | None = None
    description: str = ""
