device: cpu
# regard starts a thread for each core of the limit.
resources:
  requests: {cpu: 2, memory: 2560Mi}
  limits: {cpu: 2, memory: 2560Mi, nvidia.com/gpu: null}
autoscaling:
  metric: cpu
  targetQueueDepth: 8
