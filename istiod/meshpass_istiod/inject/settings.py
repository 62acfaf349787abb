"""The variables that name the webhooks' configurations."""

from meshpass._internal.settings import Setting, Settings


class WebhookSettings(Settings):
    injector = Setting(
        "INJECTION_WEBHOOK_CONFIG_NAME",
        str,
        "",
        "The MutatingWebhookConfiguration whose caBundle istiod keeps up to date.",
    )
    validator = Setting(
        "VALIDATION_WEBHOOK_CONFIG_NAME",
        str,
        "",
        "The ValidatingWebhookConfiguration whose caBundle and failurePolicy istiod keeps up to "
        "date.",
    )
