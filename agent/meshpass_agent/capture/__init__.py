"""The iptables rules that send a pod's or a VM's traffic through its sidecar."""
