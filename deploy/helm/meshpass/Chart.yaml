apiVersion: v2
name: meshpass
description: Meshpass's control plane, a certificate authority and discovery service compatible with Istio
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
