image:
  # Built from deploy/Containerfile. Pods that fetch weights run it too, so every namespace must be able to pull it.
  repository: davit
  # The chart's appVersion when empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One switch for each API that Davit implements. One that is off gets no controller, no routes and no permissions.
apis:
  inferenceEndpointConfig: true
  # With InferenceObjective, InferenceModelRewrite and InferenceModel.
  inferencePool: true
  variantAutoscaling: true
  # With the other LocalModel kinds, and the agents. It is off with watchNamespace.
  localModelCache: true
  # With InstanceType, ModelArtifact and the other GPUStack kinds. It is off with watchNamespace. Turn it off beside
  # GPUStack's own operator.
  instance: true
  # GatewayClass, Gateway, HTTPRoute and ReferenceGrant, once the cluster has their CRDs. It is off with watchNamespace.
  gatewayApi: true

gatewayApi:
  # Each Gateway has a Service of its own, in Davit's namespace.
  service:
    type: ClusterIP
    annotations: {}
    loadBalancerClass: ""

# Lets the operator install each CRD that the cluster lacks, and upgrade Davit's own. Turn it off if you apply
# deploy/crds yourself.
installCRDs: true
# The plural of InferencePool in inference.networking.x-k8s.io, for a cluster that has no such CRD yet: llmserverpools or
# inferencepools. Both take every alpha manifest.
experimentalPoolPlural: llmserverpools

# Serve only this namespace, with Roles in place of ClusterRoles. Empty serves all.
watchNamespace: ""

# What each namespace ("*" is all) may do with Davit's identity, as glob patterns by subject. For example:
#   team-a: {fileSystems: [fs-0123456789abcdef0]}
grants: {}

# For endpoints that name no place for their certificate and their captured traffic, as s3://BUCKET/PREFIX. It needs no grant.
defaultS3Uri: ""

dns:
  # What endpoints' DNS records point to. When empty, it is the load balancer of the gateway's Service.
  publicAddress: ""
  # Whom to ask whether they resolve, as IP:PORT, if not the cluster's own DNS.
  server: ""

# Node labels for instance types that no node has. For example:
#   ml.g5.2xlarge: {nvidia.com/gpu.product: NVIDIA-A10G}
instanceTypes: {}

# What an hour of each instance type costs, for `davit usage` and for budgets. "*" is any other type. For example:
#   ml.g5.2xlarge: 1.52
instancePrices: {}

# Lets endpoints use service accounts that are labelled sagemaker.amazonaws.com/user-assignable=true.
customServiceAccounts: false

weights:
  # A folder on each node that keeps fetched files for later pods. It is a hostPath, which Pod Security may forbid.
  storePath: ""
  # Variables for fetching, such as HF_ENDPOINT, AWS_ENDPOINT_URL or https_proxy. Tenants can read them.
  env: {}

cache:
  # The folder on each node that holds caches. Every LocalModelNodeGroup's volume must have this path. Where /mnt is
  # read-only, as on GKE and Talos, choose one below /var.
  path: /mnt/models
  # Where the ServiceAccounts and Secrets that LocalModelCaches name are.
  jobNamespace: kserve-localmodel-jobs

# Keeps the code that vLLM and SGLang compile on each node, apart for each namespace; see docs/starts.md.
compileCache:
  enabled: true
  path: /var/lib/davit/compiled
  # For each namespace on each node.
  limit: 20Gi

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach engines besides Davit, such as Prometheus.
  peers: []

# The gateways as an endpoint picker for other proxies, on port 9002 of the Service RELEASE-picker.
picker:
  enabled: false
  # With a self-signed certificate, which is what proxies expect unless told otherwise.
  tls: true
  # NetworkPolicy peers that may call it.
  peers: []

monitoring:
  # With this off, any pod can read metrics that name every tenant's models and teams. Otherwise that takes the token in
  # the Secret RELEASE-metrics.
  auth: true
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: true
  # A PodMonitor and the alert rules, with these labels.
  prometheusOperator: false
  labels: {}

operator:
  replicas: 1
  # How long a replica without room waits for word that a node is coming, where no node autoscaler is known to run.
  nodeWaitSeconds: 45
  # Such as eks.amazonaws.com/role-arn, for FSx, CloudWatch, ACM, Route 53 and publishing certificates.
  serviceAccountAnnotations: {}
  env: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

agent:
  # RELEASE-NAMESPACE-agents when empty. It needs image.pullSecrets too.
  namespace: ""
  # Turn it off if that namespace is made by someone else. Its Pod Security level must be privileged.
  createNamespace: true
  # Such as eks.amazonaws.com/role-arn. Only cluster-wide caches are fetched with this identity, or with env.
  serviceAccountAnnotations: {}
  env: []
  # Any other flags of `davit agent`.
  args: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  nodeSelector: {}
  tolerations: [{operator: Exists}]

gateway:
  # The operator sets this count whenever it starts, unless an autoscaler of yours targets the gateways.
  replicas: 2
  # The most that endpoints can ask for with intelligentRoutingSpec.autoScalingSpec.
  maxReplicas: 10
  # With this off, anyone who can reach the Service can use every model.
  auth: true
  # Whose tokens are accepted in place of keys; see docs/sign-in.md.
  signIn:
    issuers: []
  # Secrets of type kubernetes.io/tls in Davit's namespace. With any, the gateway speaks only HTTPS.
  tlsSecrets: []
  # Origins whose pages may call from a browser, such as https://chat.example.com.
  corsOrigins: []
  accessLog: true
  # How long a stopping gateway goes on accepting, while load balancers notice, and then lets answers finish.
  drainDelaySeconds: 10
  drainTimeoutSeconds: 300
  # Such as eks.amazonaws.com/role-arn, for writing captured traffic.
  serviceAccountAnnotations: {}
  env: []
  # The most captured traffic that waits on each gateway's disk for its bucket.
  spoolSize: 1Gi
  # Any other flags of `davit gateway`.
  args: []
  service:
    type: ClusterIP
    # 80, or 443 with tlsSecrets, when null. Port 443 is always there, for endpoints' own certificates.
    port: null
    annotations: {}
    # For the type LoadBalancer, such as eks.amazonaws.com/nlb on EKS Auto Mode.
    loadBalancerClass: ""
    ipFamilyPolicy: PreferDualStack
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    # Above --max-buffered-size, which is 1 GiB.
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
