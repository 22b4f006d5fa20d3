image:
  repository: convd # Built from deploy/Dockerfile, and pushed to your registry.
  tag: "" # The chart's appVersion.

replicas: 2 # With autoscaling, the fewest.

# Adds replicas while calls wait longer than this on average. It needs the rule
# convd_queue_seconds_mean of deploy/prometheus-rules.yaml, and an adapter that
# offers it as a custom metric of the pods, such as prometheus-adapter.
autoscaling:
  enabled: false
  maxReplicas: 8
  queueMilliseconds: 20

# KServe v2 over HTTPS on port 8000, with the same certificate and tokens.
rest:
  enabled: false

tls:
  # Required: a secret of type kubernetes.io/tls, for the service's name.
  secretName: ""
  # Require client certificates that the secret's ca.crt has signed.
  mutual: false

tokens:
  # A secret whose key "tokens" is a token file. Required unless tls.mutual is set.
  secretName: ""

# A volume with a model repository, mounted read-only. For example:
#   persistentVolumeClaim: {claimName: models}
# Without one, the replicas serve unnamed models only.
models: {}
# How often each replica looks for changes there. With 0, they take a rollout.
modelsPollSeconds: 0

# convd sizes its budgets to the memory limit.
resources:
  limits:
    nvidia.com/gpu: 1
    memory: 16Gi
  requests:
    cpu: 4

extraArgs: []
runtimeClassName: ""
nodeSelector: {}
tolerations: []
