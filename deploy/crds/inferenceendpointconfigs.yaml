# Davit's definition of SageMaker HyperPod's InferenceEndpointConfig. The binary embeds it, and takes its checks and
# defaults from it. The rules under x-kubernetes-validations are repeated in src/api/endpoint_rules.cpp.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inferenceendpointconfigs.inference.sagemaker.aws.amazon.com
spec:
  group: inference.sagemaker.aws.amazon.com
  scope: Namespaced
  names:
    kind: InferenceEndpointConfig
    listKind: InferenceEndpointConfigList
    plural: inferenceendpointconfigs
    singular: inferenceendpointconfig
    shortNames: [iec]
  versions:
    - &v1
      name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .status.selector}
      additionalPrinterColumns:
        - {name: Model, type: string, jsonPath: .spec.modelName}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Ready, type: integer, jsonPath: .status.deploymentStatus.status.readyReplicas}
        - {name: Replicas, type: integer, jsonPath: .status.replicas}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Roles, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Roles")].message'}
      schema:
        openAPIV3Schema:
          description: A model, the engine that serves it, and how its traffic is handled.
          type: object
          required: [spec]
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              description: What to serve.
              type: object
              required: [modelName, modelSourceConfig, worker]
              x-kubernetes-validations:
                - rule: >-
                    [has(self.instanceType), has(self.instanceTypes), has(self.nodeAffinity)].filter(x, x).size() <= 1
                  message: give only one of instanceType, instanceTypes and nodeAffinity
                - rule: "!has(self.dnsConfig) || (has(self.tlsConfig) && has(self.tlsConfig.customCertificateConfig))"
                  message: dnsConfig needs tlsConfig.customCertificateConfig, which names the domain
                - rule: >-
                    self.modelSourceConfig.modelSourceType != 'kubernetesVolume' ||
                    (has(self.kubernetes) && has(self.kubernetes.volumes) &&
                    self.kubernetes.volumes.exists(v, v.name == self.worker.modelVolumeMount.name))
                  message: a kubernetesVolume source needs a volume named like worker.modelVolumeMount.name
                - rule: >-
                    (has(self.intelligentRoutingSpec) && self.intelligentRoutingSpec.enabled) ==
                    (has(oldSelf.intelligentRoutingSpec) && oldSelf.intelligentRoutingSpec.enabled)
                  message: intelligentRoutingSpec.enabled cannot change once the endpoint exists
              properties:
                modelName:
                  description: What clients put in a request's "model". Endpoints of a namespace that share it share traffic.
                  type: string
                  maxLength: 63
                  pattern: ^[a-zA-Z0-9]
                modelVersion:
                  {description: "A label for this version of the model, shown on pods and in status. Changing it replaces the replicas.",
                   type: string}
                endpointName:
                  description: The name by which SageMaker's clients describe and invoke it at the gateway. Nothing is registered with Amazon.
                  type: string
                  maxLength: 63
                  pattern: ^([a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)?$
                invocationEndpoint: {description: The engine's path that invocations are sent to., type: string, default: invocations}
                replicas:
                  {description: How many copies of the engine to run. A count set on the Deployment holds until this changes.,
                   type: integer, format: int32, minimum: 0, default: 1}
                InitialReplicaCount:
                  description: How many replicas to begin with. It holds until replicas is next changed.
                  type: integer
                  format: int32
                  minimum: 0
                maxDeployTimeInSeconds:
                  description: How long a rollout may go without progress before it counts as failed.
                  type: integer
                  format: int32
                  minimum: 1
                  default: 3600
                instanceType: {description: The type of node to run on. On one machine it has no effect., type: string}
                instanceTypes:
                  {description: Acceptable types of node; earlier ones are preferred. On one machine it has no effect.,
                   type: array, items: *text}
                nodeAffinity:
                  description: Placement rules, passed to the pods as they are. On one machine it has no effect.
                  type: object
                  properties:
                    requiredDuringSchedulingIgnoredDuringExecution:
                      type: object
                      required: [nodeSelectorTerms]
                      properties:
                        nodeSelectorTerms:
                          type: array
                          items: &nodeSelectorTerm
                            type: object
                            properties:
                              matchExpressions: &requirements
                                type: array
                                items:
                                  type: object
                                  required: [key, operator]
                                  properties: {key: *text, operator: *text, values: &texts {type: array, items: *text}}
                              matchFields: *requirements
                    preferredDuringSchedulingIgnoredDuringExecution:
                      type: array
                      items:
                        type: object
                        required: [preference, weight]
                        properties: {preference: *nodeSelectorTerm, weight: &int32 {type: integer, format: int32}}
                tags:
                  description: Free-form pairs. Each becomes the pod annotation tags.davit.dev/NAME, and ListTags gives them.
                  type: array
                  items: &pair {type: object, required: [name, value], properties: {name: *text, value: *text}}
                modelSourceConfig:
                  description: Where the weights come from.
                  type: object
                  required: [modelSourceType]
                  x-kubernetes-validations:
                    - rule: self.modelSourceType != 'huggingface' || has(self.huggingFaceModel)
                      message: a huggingface source needs huggingFaceModel
                    - rule: self.modelSourceType != 's3' || has(self.s3Storage)
                      message: an s3 source needs s3Storage
                    - rule: self.modelSourceType != 'fsx' || has(self.fsxStorage)
                      message: an fsx source needs fsxStorage
                    - rule: self.modelSourceType != 'kubernetesVolume' || !has(self.modelLocation) || self.modelLocation == ''
                      message: a kubernetesVolume source is mounted whole and takes no modelLocation
                  properties:
                    modelSourceType:
                      {description: The kind of source. On one machine it cannot be fsx.,
                       type: string, enum: [fsx, s3, huggingface, kubernetesVolume]}
                    modelLocation:
                      description: A file, folder or glob in the hub repository or bucket, or a folder of the file system.
                      type: string
                    prefetchEnabled: {description: Load the weights into RAM before the engine starts., type: boolean, default: false}
                    huggingFaceModel:
                      type: object
                      required: [modelId]
                      properties:
                        modelId: {description: The repository as OWNER/MODEL., type: string, pattern: "^[\\w.-]+/[\\w.-]+$"}
                        commitSHA:
                          description: A full commit hash in lower case. Without one, the head of main is pinned at creation.
                          type: string
                          pattern: ^[0-9a-f]{40}$
                        tokenSecretRef: &keyRef
                          description: The key of a Secret in the same namespace that holds the hub's token.
                          type: object
                          required: [key]
                          properties: {key: *text, name: {type: string, default: ""}, optional: &flag {type: boolean}}
                    s3Storage:
                      type: object
                      required: [bucketName, region]
                      properties:
                        bucketName: {description: The bucket that holds the weights., type: string}
                        region: {description: The bucket's region., type: string}
                    fsxStorage:
                      description: An FSx for Lustre file system. Names that are left out are looked up. On one machine it is refused.
                      type: object
                      required: [fileSystemId]
                      properties:
                        fileSystemId: {description: Its id. It needs a grant., type: string}
                        dnsName: {description: Its host name., type: string}
                        mountName: {description: The name by which it is mounted., type: string}
                worker:
                  description: The engine's container, which is named after the endpoint and has a /dev/shm in RAM.
                  type: object
                  required: [image, modelInvocationPort, modelVolumeMount, resources]
                  properties:
                    image: {description: The engine's container image. On one machine the process runtime runs command without it., type: string}
                    command: {description: The program to run. No shell is involved., type: array, items: *text}
                    args:
                      {description: "The program's arguments, in which $(NAME) stands for a variable's value. If absent, MODEL_ID is set; with no command either, they are --model MODEL_PATH.",
                       type: array, items: *text}
                    workingDir: {description: The folder that the program starts in., type: string}
                    environmentVariables:
                      description: Set after POD_IP and MODEL_PATH. Editing them replaces the replicas.
                      type: array
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: *text
                          value: *text
                          valueFrom:
                            type: object
                            properties:
                              configMapKeyRef: {<<: *keyRef, description: One key of a ConfigMap.}
                              secretKeyRef: {<<: *keyRef, description: One key of a Secret.}
                              fieldRef: {type: object, required: [fieldPath], properties: {apiVersion: *text, fieldPath: *text}}
                              fileKeyRef:
                                type: object
                                required: [key, path, volumeName]
                                properties: {key: *text, path: *text, volumeName: *text, optional: *flag}
                              resourceFieldRef:
                                type: object
                                required: [resource]
                                properties:
                                  containerName: *text
                                  resource: *text
                                  divisor: &quantity
                                    x-kubernetes-int-or-string: true
                                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                    description: A quantity such as 2, "0.5", 500m or 16Gi.
                    modelInvocationPort:
                      description: Where the engine listens.
                      type: object
                      required: [containerPort]
                      properties:
                        containerPort:
                          {description: The port that gateways and the Service send to.,
                           type: integer, format: int32, minimum: 1, maximum: 65535}
                        name: {description: The port's name. The gateway speaks only HTTP., type: string, enum: [http, grpc], default: http}
                    modelVolumeMount:
                      description: The volume that holds the weights, and where the engine finds it.
                      type: object
                      required: [name]
                      properties:
                        name: &volumeName
                          {description: The volume's name. A kubernetesVolume source takes the one of this name in kubernetes.volumes.,
                           type: string, maxLength: 63}
                        mountPath: {description: "Where it is mounted, which is also MODEL_PATH.", type: string, default: /opt/ml/model}
                    resources: &resources
                      description: What each replica needs. It may be empty.
                      type: object
                      properties:
                        limits: &quantities
                          description: The most that it may use. On one machine the process runtime enforces only GPUs.
                          type: object
                          additionalProperties: *quantity
                        requests: {description: What is set aside for it. A device's request is also its limit., <<: *quantities}
                        claims:
                          description: Each name is that of a ResourceClaimTemplate in the same namespace. On one machine it has no effect.
                          type: array
                          x-kubernetes-list-type: map
                          x-kubernetes-list-map-keys: [name]
                          items: {type: object, required: [name], properties: {name: *text, request: *text}}
                    probes:
                      description: Kubernetes' three probes. The default readiness probe, and any that names no action, gets loadBalancer.healthCheckPath.
                      type: object
                      properties:
                        livenessProbe: &probe
                          type: object
                          properties:
                            exec: {type: object, properties: {command: *texts}}
                            grpc: {type: object, required: [port], properties: {port: *int32, service: *text}}
                            httpGet:
                              type: object
                              required: [port]
                              properties:
                                host: *text
                                path: *text
                                port: &port {x-kubernetes-int-or-string: true}
                                scheme: *text
                                httpHeaders: {type: array, items: *pair}
                            tcpSocket: {type: object, required: [port], properties: {host: *text, port: *port}}
                            failureThreshold: &count {type: integer, format: int32, minimum: 0}
                            initialDelaySeconds: *count
                            periodSeconds: *count
                            successThreshold: *count
                            terminationGracePeriodSeconds: *count
                            timeoutSeconds: *count
                        readinessProbe: *probe
                        startupProbe: *probe
                    requestLimits:
                      description: How much work the gateway gives each replica.
                      type: object
                      properties:
                        maxConcurrentRequests: {description: Requests at once per replica., type: integer, format: int32, minimum: 1}
                        maxQueueSize: {description: Requests that may wait per replica., type: integer, format: int32, minimum: 0}
                        overflowStatusCode:
                          {description: "The status of a request that finds the queue full, or waits too long.",
                           type: integer, format: int32, minimum: 400, maximum: 599, default: 429}
                kubernetes:
                  description: Additions to the pod.
                  type: object
                  properties:
                    initContainers:
                      description: They run in order, once the weights are in place.
                      type: array
                      items: {type: object, required: [name], properties: {name: *text}, x-kubernetes-preserve-unknown-fields: true}
                    volumes:
                      description: For the weights, init containers, cacheConfigFile and the annotation davit.dev/worker-mounts.
                      type: array
                      maxItems: 128
                      items: {type: object, required: [name], properties: {name: *volumeName}, x-kubernetes-preserve-unknown-fields: true}
                    schedulerName: &objectName
                      description: The name in lower case of the scheduler that places the pods. On one machine it has no effect.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    serviceAccountName:
                      {description: The name in lower case of an account that has opted in. On one machine it has no effect.,
                       <<: *objectName}
                    tolerations:
                      description: Taints that the pods put up with. On one machine it has no effect.
                      type: array
                      items:
                        type: object
                        properties: {key: *text, operator: *text, value: *text, effect: *text, tolerationSeconds: {type: integer}}
                    podTemplateAnnotations: {description: Annotations for the pods., type: object, additionalProperties: *text}
                loadBalancer:
                  description: How the gateway treats the replicas.
                  type: object
                  properties:
                    healthCheckPath: {description: A path that answers 200 once the engine is ready., type: string, pattern: ^/, default: /ping}
                    routingAlgorithm:
                      description: Used unless intelligent routing is enabled.
                      type: string
                      enum: [least_outstanding_requests, round_robin]
                      default: least_outstanding_requests
                    idleTimeoutSeconds:
                      description: How long an engine may stay silent before its request is ended.
                      type: integer
                      format: int32
                      minimum: 1
                      maximum: 4000
                intelligentRoutingSpec:
                  description: Routing by what a request holds.
                  type: object
                  properties:
                    enabled: {description: Whether routingStrategy applies. Fixed at creation., type: boolean, default: false}
                    routingStrategy:
                      {description: How a replica is chosen.,
                       type: string, enum: [prefixaware, kvaware, session, roundrobin], default: prefixaware}
                    autoScalingSpec: &autoScaling
                      description: Like the endpoint's own autoScalingSpec, but it sizes the gateways. On one machine it has no effect.
                      type: object
                      x-kubernetes-validations:
                        - rule: self.maxReplicaCount >= self.minReplicaCount
                          message: maxReplicaCount is below minReplicaCount
                      properties:
                        minReplicaCount: {description: The fewest replicas. With 0 the endpoint sleeps when idle., <<: *count, default: 1}
                        maxReplicaCount: {description: The most replicas., <<: *count, default: 5}
                        pollingInterval: {description: How often triggers are read., <<: *count, default: 30}
                        cooldownPeriod: {description: How long it must be idle before it sleeps., <<: *count, default: 300}
                        initialCooldownPeriod: {description: How long after creation it stays awake., <<: *count, default: 300}
                        scaleUpStabilizationTime: {description: How long a need must last before it grows., <<: *count, default: 0}
                        scaleDownStabilizationTime: {description: How long a surplus must last before it shrinks., <<: *count, default: 300}
                        cloudWatchTrigger: &cloudWatchTrigger
                          type: object
                          properties:
                            <<: &trigger
                              name: {description: What messages call the trigger., type: string}
                              namespace: {description: "CloudWatch's namespace, or a tenant of the Prometheus server.", type: string}
                              targetValue: {description: The value to hold the metric at., type: number}
                              activationTargetValue: {description: Above this the endpoint counts as active., type: number, default: 0}
                              metricType:
                                {description: With Average the target is for each replica.,
                                 type: string, enum: [Value, Average], default: Average}
                              useCachedMetrics: {description: Whether a reading is reused until the next poll., type: boolean, default: true}
                            metricName: {description: The metric to read., type: string}
                            dimensions: {description: The metric's dimensions., type: array, items: *pair}
                            metricStat: {description: "The statistic, such as Sum.", type: string, default: Average}
                            metricCollectionPeriod: {description: The length of one data point., <<: *int32, default: 300}
                            metricCollectionStartTime: {description: How far back to look., <<: *int32, default: 300}
                            minValue: {description: The value when there is no data., type: number, default: 0}
                        cloudWatchTriggerList:
                          {description: "Several such triggers, in place of the single one.",
                           type: array, maxItems: 100, items: *cloudWatchTrigger}
                        prometheusTrigger: &prometheusTrigger
                          type: object
                          properties:
                            <<: *trigger
                            serverAddress: {description: The server's URL. It needs a grant., type: string}
                            query: {description: PromQL that gives one number., type: string}
                            customHeaders: {description: Headers as NAME=VALUE with commas between., type: string}
                        prometheusTriggerList:
                          {description: "Several such triggers, in place of the single one.",
                           type: array, maxItems: 100, items: *prometheusTrigger}
                autoScalingSpec:
                  <<: *autoScaling
                  description: Takes the replica count over, by triggers or else by Davit's own signal. Periods are in seconds.
                kvCacheSpec:
                  description: Tiers for the engine's KV cache beyond the GPU; L1 is the node's RAM and L2 is shared.
                  type: object
                  properties:
                    enableL1Cache: {description: Keeps entries in a quarter of the pod's memory., type: boolean, default: true}
                    enableL2Cache: {description: Shares entries among replicas through l2CacheSpec., type: boolean, default: false}
                    cacheConfigFile: {description: "The path of LMCache's own settings, which take the place of the other fields.", type: string}
                    l2CacheSpec:
                      type: object
                      x-kubernetes-validations:
                        - rule: has(self.l2CacheBackend)
                          message: l2CacheSpec needs l2CacheBackend
                        - rule: "!has(self.l2CacheBackend) || self.l2CacheBackend.lowerAscii() != 'redis' || has(self.l2CacheLocalUrl)"
                          message: the redis backend needs l2CacheLocalUrl
                      properties:
                        l2CacheBackend:
                          description: Either redis or tieredstorage. On one machine only redis works.
                          type: string
                          maxLength: 63
                          pattern: (?i)^(redis|tieredstorage)$
                        l2CacheLocalUrl: {description: "Redis's address as redis://HOST:PORT.", type: string}
                metrics:
                  description: Collection of the engine's own metrics.
                  type: object
                  properties:
                    enabled: {description: "Whether Davit reads them, and marks the pods for Prometheus.", type: boolean, default: true}
                    metricsScrapeIntervalSeconds:
                      {description: "How often they are checked, and Prometheus is asked to read them.",
                       <<: *int32, minimum: 5, maximum: 300, default: 15}
                    modelMetrics:
                      type: object
                      properties:
                        path: {description: "Their path, with no query.", type: string, pattern: "^/[\\w./-]*$", default: /metrics}
                        port: {description: Their port., <<: *int32, minimum: 1024, maximum: 65535, default: 8080}
                dataCapture:
                  description: Recording of traffic.
                  type: object
                  properties:
                    s3Uri:
                      description: >-
                        Where records go, as s3://BUCKET/PREFIX. The bucket needs a grant. On one machine it may be
                        file:///FOLDER too, and defaults to the data folder.
                      type: string
                      maxLength: 512
                      pattern: ^(s3://[^/]+(/[^,=]*)?|file:///.+)$
                    loadBalancer:
                      type: object
                      required: [enabled]
                      properties: {enabled: {description: Writes an access log with no payloads., type: boolean}}
                    sagemakerEndpoint:
                      description: Records of the calls that name the endpointName.
                      type: object
                      required: [enabled]
                      properties: &capture
                        enabled: {description: Turns this tier on., type: boolean}
                        initialSamplingPercentage: {description: The share of requests to record; all if absent., <<: *count, maximum: 100}
                        kmsKeyId:
                          {description: The id or alias or ARN of the KMS key that S3 encrypts records with.,
                           type: string, maxLength: 2048, pattern: "^[\\w:/-]*$"}
                        captureOptions:
                          description: Which payloads to keep; both if absent.
                          type: array
                          minItems: 1
                          maxItems: 32
                          items: {type: object, required: [captureMode], properties: {captureMode: {type: string, enum: [Input, Output]}}}
                        captureContentTypeHeader:
                          type: object
                          properties:
                            csvContentTypes: &contentTypes
                              {description: Media types that are kept as text and marked CSV.,
                               type: array, minItems: 1, maxItems: 10, x-kubernetes-list-type: set, items: *text}
                            jsonContentTypes: {description: Media types that are kept as text and marked JSON., <<: *contentTypes}
                    modelPod:
                      description: Records of every request that a replica answers.
                      type: object
                      required: [enabled]
                      properties:
                        <<: *capture
                        bufferConfig:
                          type: object
                          properties:
                            batchSize: {description: Records in a file., <<: *int32, minimum: 1, maximum: 1000, default: 10}
                            flushIntervalSeconds:
                              {description: The longest that a record waits for its file to fill.,
                               <<: *int32, minimum: 10, maximum: 300, default: 60}
                        payloadConfig:
                          type: object
                          properties:
                            maxPayloadSizeKB: {description: Longer payloads are cut; 0 is no limit., <<: *count, maximum: 10240, default: 0}
                tlsConfig:
                  description: Serves the endpoint over TLS under names of its own, by default with a certificate that Davit makes.
                  type: object
                  properties:
                    tlsCertificateOutputS3Uri:
                      {description: "Where its public half is put, as s3://BUCKET/PREFIX. The bucket needs a grant.",
                       type: string, pattern: "^s3://[^/]+"}
                    customCertificateConfig:
                      type: object
                      required: [acmArn, domainName]
                      properties:
                        acmArn:
                          description: >-
                            A certificate as arn:aws:acm:REGION:ACCOUNT:certificate/ID. It needs a grant. On one machine it
                            must allow export.
                          type: string
                          pattern: ^arn:aws[a-z-]*:acm:[a-z0-9-]+:[0-9]{12}:certificate/[0-9a-fA-F-]+$
                        domainName: {<<: *objectName, description: The domain to serve in lower case with no wildcard. It needs a grant.}
                dnsConfig:
                  description: A Route 53 record that leads the certificate's domain to the gateways. On one machine it needs --public-address.
                  type: object
                  required: [hostedZoneId]
                  properties: {hostedZoneId: {description: A zone's id that begins with Z. It needs a grant., type: string, pattern: "^Z[A-Z0-9]+$"}}
                modelCacheConfig:
                  description: What is brought to nodes ahead of the replicas. Either part works alone.
                  type: object
                  properties:
                    weightsCache:
                      description: A verified copy of the weights on each node that could run a replica.
                      type: object
                      properties:
                        enabled: {description: Keep the copies., type: boolean}
                        hostPath: {description: The folder on each node. Only the chart's cache.path can be had; any other is reported. On one machine it has no effect., type: string}
                    imageCache:
                      description: The worker's image on each node that could run a replica.
                      type: object
                      properties:
                        enabled: {description: Pull the image and keep it. On one machine it needs podman or docker., type: boolean}
                pdSpec:
                  description: Runs prefill and decoding on separate replicas. It takes effect when it has both prefillSpec and decodingSpec.
                  type: object
                  properties:
                    prefillSpec: &role
                      description: The replicas that read prompts and hand their KV cache to a decoder.
                      type: object
                      properties:
                        replicas: {description: "How many to run, unless the role is autoscaled.", <<: *count, minimum: 1, default: 1}
                        resources: {<<: *resources, description: "What each needs, in place of all of worker.resources."}
                        args: {description: "They follow worker.args, and replace the flags there that they repeat.", <<: *texts}
                        nodeSelector:
                          {description: Labels that the role's nodes must have. On one machine it has no effect.,
                           type: object, additionalProperties: *text}
                    decodingSpec: {<<: *role, description: The replicas that write answers. It has the fields of prefillSpec.}
                    routingThreshold:
                      description: Prompts of at least this many tokens are split, and with 0 all are. If absent, Davit decides for each request.
                      <<: *count
                    topologySpec:
                      description: Keeps the roles near each other. On one machine it has no effect.
                      type: object
                      properties:
                        sameAZ: {description: Whether all replicas share a zone., type: boolean, default: true}
                        availabilityZone: {description: The zone to run in., type: string}
                        placementGroup: {description: The value that nodes must have for the label davit.dev/placement-group., type: string}
                    autoScalingSpec:
                      description: Sizes each role by itself.
                      type: object
                      properties:
                        prefillAutoScaling: {<<: *autoScaling, description: An autoScalingSpec for the prefill replicas.}
                        decodingAutoScaling:
                          {<<: *autoScaling, description: "An autoScalingSpec for the decoders, in place of the endpoint's own."}
                dynamoSpec: &reported
                  description: Accepted so that newer HyperPod manifests apply. A condition reports that it has no effect.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                inferenceGateway: *reported
                metricsCollectorResources: *reported
                metricsSidecarResources: *reported
                s3UploaderResources: *reported
            status:
              description: What Davit last saw.
              type: object
              properties:
                state:
                  type: string
                  enum: [DeploymentPending, DeploymentInProgress, DeploymentFailed, DeploymentComplete,
                         DeletionPending, DeletionInProgress, DeletionFailed, DeletionComplete]
                observedGeneration: &int64 {type: integer, format: int64}
                replicas: *int32
                selector: *text
                conditions: &conditions
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      {type: *text, status: *text, reason: *text, message: *text, observedGeneration: *int64,
                       lastTransitionTime: *text, lastUpdateTime: *text}
                deploymentStatus:
                  type: object
                  required: [name, lastUpdated]
                  properties:
                    name: *text
                    lastUpdated: *text
                    deploymentObjectOverallState: *text
                    reason: *text
                    message: *text
                    status:
                      type: object
                      properties:
                        {replicas: *int32, readyReplicas: *int32, availableReplicas: *int32, unavailableReplicas: *int32,
                         updatedReplicas: *int32, terminatingReplicas: *int32, collisionCount: *int32,
                         observedGeneration: *int64, conditions: *conditions}
                endpoints:
                  type: object
                  properties:
                    sagemaker:
                      type: object
                      required: [state]
                      properties: {state: *text, configArn: *text, endpointArn: *text, modelArn: *text}
                metricsStatus:
                  type: object
                  required: [enabled]
                  properties:
                    enabled: *flag
                    state: *text
                    errorMessage: *text
                    metricsScrapeIntervalSeconds: *int32
                    modelMetrics: {type: object, properties: {path: *text, port: *int32}}
                tlsCertificate:
                  type: object
                  properties:
                    {certificateARN: *text, certificateName: *text, certificateDomainNames: *texts, issuerName: *text,
                     certificateHealth: {type: string, enum: [Valid, Expiring, Expired]}, importedCertificates: *texts,
                     lastCertExpiryTime: *text, tlsCertificateOutputS3Bucket: *text, tlsCertificateS3Keys: *texts}
                dnsStatus:
                  type: object
                  required: [managedByOperator]
                  properties:
                    {managedByOperator: *flag, dnsHealth: {type: string, enum: [Active, Pending, Error]}, message: *text,
                     hostedZoneId: *text, recordName: *text, previousHostedZoneId: *text, previousRecordName: *text,
                     lastTransitionTime: *text}
    # One schema serves both versions, so that no conversion is needed and an edit through v1alpha1 loses nothing.
    - {<<: *v1, name: v1alpha1, storage: false}
