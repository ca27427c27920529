apiVersion: v2
name: regard
description: Serves ViT, Swin and Transformer models with ONNX Runtime
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
