# These values ask for a GPU. Add `-f values-cpu.yaml` to run without one.

# cuda or cpu
device: cuda
image:
  repository: regard
  # By default the chart's appVersion, with -cpu after it for that device.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Bundles under /models, first choice first.
models: [vit, swin, t5]
# A volume to mount there in place of the image's bundles, such as
# {persistentVolumeClaim: {claimName: bundles}}.
modelVolume: {}

# With a Secret's name here, requests to a model must bear the key that it holds.
apiKey:
  secretName: ""
  secretKey: api-key

# Any other option of `regard serve`, such as {max-queue: 64} or {watch: true}.
options: {}

replicas: 1
resources:
  requests: {cpu: 4, memory: 8Gi}
  limits: {nvidia.com/gpu: 1, memory: 8Gi}

# A surge needs a spare GPU. Without one, set maxSurge 0 and maxUnavailable 1.
strategy:
  type: RollingUpdate
  rollingUpdate: {maxSurge: 1, maxUnavailable: 0}

startupTimeoutSeconds: 300
# The pod's grace period is the sum of these, and ten seconds that cover --drain-delay-s.
shutdown:
  # Before SIGTERM, while the cluster stops sending to the pod.
  preStopSeconds: 10
  # After it, for accepted work.
  drainSeconds: 300

disruptionBudget:
  enabled: true
  maxUnavailable: 1

autoscaling:
  enabled: false
  minReplicas: 1
  maxReplicas: 4
  # queueDepth, which needs regard_queue_depth in the custom metrics API, or cpu.
  metric: queueDepth
  targetQueueDepth: 64
  targetCpuPercent: 70

service:
  type: ClusterIP
  port: 8000

serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

runtimeClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
