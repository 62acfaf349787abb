"""The iptables rules that send a pod's or a VM's traffic through its sidecar.

`command` runs `istio-iptables`, `options` reads its flags, `rules` and `filter_rules` build the
rules, and `apply` installs them.
"""
