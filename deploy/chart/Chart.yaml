apiVersion: v2
name: podberth
description: Sends each pod to its project's nodes, and makes sure that it fits there
type: application
version: 0.4.0
appVersion: 0.4.0
# Match conditions on webhooks are stable from 1.30.
kubeVersion: ">=1.30.0-0"
