apiVersion: v2
name: oddedge
description: Streaming graph anomaly detection on Kafka
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
