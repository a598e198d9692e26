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
                modelVersion: {description: A label for this version of the model. Changing it replaces the replicas., type: string}
                endpointName:
                  description: The NAME in /endpoints/NAME/invocations. Without one, there is no such route.
                  type: string
                  maxLength: 63
                  pattern: ^([a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)?$
                invocationEndpoint: {description: The engine's path that invocations are sent to., type: string, default: invocations}
                replicas: {description: How many copies of the engine to run., type: integer, format: int32, minimum: 0, default: 1}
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
                instanceType: {description: The type of node to run on., type: string}
                instanceTypes: {description: Acceptable types of node; earlier ones are preferred., type: array, items: *text}
                nodeAffinity:
                  description: Placement rules, passed to the pods as they are.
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
                  description: Free-form pairs. Each becomes the pod annotation tags.davit.dev/NAME.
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
                    modelSourceType: {type: string, enum: [fsx, s3, huggingface, kubernetesVolume]}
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
                          description: One key of an object in the same namespace.
                          type: object
                          required: [key]
                          properties: {key: *text, name: {type: string, default: ""}, optional: &flag {type: boolean}}
                    s3Storage:
                      type: object
                      required: [bucketName, region]
                      properties: {bucketName: *text, region: *text}
                    fsxStorage:
                      description: An FSx for Lustre file system. Names that are left out are looked up.
                      type: object
                      required: [fileSystemId]
                      properties: {fileSystemId: *text, dnsName: *text, mountName: *text}
                worker:
                  description: The engine.
                  type: object
                  required: [image, modelInvocationPort, modelVolumeMount, resources]
                  properties:
                    image: {description: The engine's container image. The process runtime runs command without it., type: string}
                    command: {description: The program to run. No shell is involved., type: array, items: *text}
                    args: {description: The program's arguments. $(NAME) stands for a variable's value., type: array, items: *text}
                    workingDir: *text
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
                              configMapKeyRef: *keyRef
                              secretKeyRef: *keyRef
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
                        containerPort: {type: integer, format: int32, minimum: 1, maximum: 65535}
                        name: {type: string, enum: [http, grpc], default: http}
                    modelVolumeMount:
                      description: The volume that holds the weights, and where the engine finds it.
                      type: object
                      required: [name]
                      properties:
                        name: &volumeName {type: string, maxLength: 63}
                        mountPath: {type: string, default: /opt/ml/model}
                    resources:
                      description: What each replica needs. It may be empty.
                      type: object
                      properties:
                        limits: &quantities {type: object, additionalProperties: *quantity}
                        requests: *quantities
                        claims:
                          description: Each name is that of a ResourceClaimTemplate in the same namespace.
                          type: array
                          x-kubernetes-list-type: map
                          x-kubernetes-list-map-keys: [name]
                          items: {type: object, required: [name], properties: {name: *text, request: *text}}
                    probes:
                      description: Without a readiness probe, loadBalancer.healthCheckPath is asked.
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
                        overflowStatusCode: {type: integer, format: int32, minimum: 400, maximum: 599, default: 429}
                kubernetes:
                  description: Additions to the pod.
                  type: object
                  properties:
                    initContainers:
                      description: They run in order, once the weights are in place.
                      type: array
                      items: {type: object, required: [name], properties: {name: *text}, x-kubernetes-preserve-unknown-fields: true}
                    volumes:
                      type: array
                      maxItems: 128
                      items: {type: object, required: [name], properties: {name: *volumeName}, x-kubernetes-preserve-unknown-fields: true}
                    schedulerName: &objectName
                      description: The name of an object, in lower case.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    serviceAccountName: *objectName
                    tolerations:
                      type: array
                      items:
                        type: object
                        properties: {key: *text, operator: *text, value: *text, effect: *text, tolerationSeconds: {type: integer}}
                    podTemplateAnnotations: {type: object, additionalProperties: *text}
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
                    enabled: {description: Fixed at creation., type: boolean, default: false}
                    routingStrategy: {type: string, enum: [prefixaware, kvaware, session, roundrobin], default: prefixaware}
                    autoScalingSpec: &autoScaling
                      description: Scaling by metrics. Periods are in seconds, and a list of triggers overrides the single one.
                      type: object
                      x-kubernetes-validations:
                        - rule: self.maxReplicaCount >= self.minReplicaCount
                          message: maxReplicaCount is below minReplicaCount
                      properties:
                        minReplicaCount: {<<: *count, default: 1}
                        maxReplicaCount: {<<: *count, default: 5}
                        pollingInterval: {<<: *count, default: 30}
                        cooldownPeriod: {<<: *count, default: 300}
                        initialCooldownPeriod: {<<: *count, default: 300}
                        scaleUpStabilizationTime: {<<: *count, default: 0}
                        scaleDownStabilizationTime: {<<: *count, default: 300}
                        cloudWatchTrigger: &cloudWatchTrigger
                          type: object
                          properties:
                            <<: &trigger
                              name: *text
                              namespace: *text
                              targetValue: {type: number}
                              activationTargetValue: {type: number, default: 0}
                              metricType: {type: string, enum: [Value, Average], default: Average}
                              useCachedMetrics: {type: boolean, default: true}
                            metricName: *text
                            dimensions: {type: array, items: *pair}
                            metricStat: {type: string, default: Average}
                            metricCollectionPeriod: {<<: *int32, default: 300}
                            metricCollectionStartTime: {<<: *int32, default: 300}
                            minValue: {type: number, default: 0}
                        cloudWatchTriggerList: {type: array, maxItems: 100, items: *cloudWatchTrigger}
                        prometheusTrigger: &prometheusTrigger
                          type: object
                          properties: {<<: *trigger, serverAddress: *text, query: *text, customHeaders: *text}
                        prometheusTriggerList: {type: array, maxItems: 100, items: *prometheusTrigger}
                autoScalingSpec: *autoScaling
                kvCacheSpec:
                  description: Tiers for the engine's KV cache beyond the GPU; L1 is the node's RAM and L2 is shared.
                  type: object
                  properties:
                    enableL1Cache: {type: boolean, default: true}
                    enableL2Cache: {type: boolean, default: false}
                    cacheConfigFile: *text
                    l2CacheSpec:
                      type: object
                      x-kubernetes-validations:
                        - rule: has(self.l2CacheBackend)
                          message: l2CacheSpec needs l2CacheBackend
                        - rule: "!has(self.l2CacheBackend) || self.l2CacheBackend.lowerAscii() != 'redis' || has(self.l2CacheLocalUrl)"
                          message: the redis backend needs l2CacheLocalUrl
                      properties:
                        l2CacheBackend:
                          description: Either redis or tieredstorage.
                          type: string
                          maxLength: 63
                          pattern: (?i)^(redis|tieredstorage)$
                        l2CacheLocalUrl: *text
                metrics:
                  description: Collection of the engine's own metrics.
                  type: object
                  properties:
                    enabled: {type: boolean, default: true}
                    metricsScrapeIntervalSeconds: {<<: *int32, minimum: 5, maximum: 300, default: 15}
                    modelMetrics:
                      type: object
                      properties:
                        path: {description: A path with no query., type: string, pattern: "^/[\\w./-]*$", default: /metrics}
                        port: {<<: *int32, minimum: 1024, maximum: 65535, default: 8080}
                dataCapture:
                  description: Recording of traffic.
                  type: object
                  properties:
                    s3Uri: {description: A location such as s3://BUCKET/PREFIX., type: string, maxLength: 512, pattern: "^s3://[^/]+(/[^,=]*)?$"}
                    loadBalancer: {type: object, required: [enabled], properties: {enabled: *flag}}
                    sagemakerEndpoint:
                      type: object
                      required: [enabled]
                      properties: &capture
                        enabled: *flag
                        initialSamplingPercentage: {<<: *count, maximum: 100}
                        kmsKeyId: {description: A KMS key's id or alias or ARN., type: string, maxLength: 2048, pattern: "^[\\w:/-]*$"}
                        captureOptions:
                          type: array
                          minItems: 1
                          maxItems: 32
                          items: {type: object, required: [captureMode], properties: {captureMode: {type: string, enum: [Input, Output]}}}
                        captureContentTypeHeader:
                          type: object
                          properties:
                            csvContentTypes: &contentTypes {type: array, minItems: 1, maxItems: 10, x-kubernetes-list-type: set, items: *text}
                            jsonContentTypes: *contentTypes
                    modelPod:
                      type: object
                      required: [enabled]
                      properties:
                        <<: *capture
                        bufferConfig:
                          type: object
                          properties:
                            batchSize: {<<: *int32, minimum: 1, maximum: 1000, default: 10}
                            flushIntervalSeconds: {<<: *int32, minimum: 10, maximum: 300, default: 60}
                        payloadConfig:
                          type: object
                          properties: {maxPayloadSizeKB: {<<: *count, maximum: 10240, default: 0}}
                tlsConfig:
                  description: The endpoint's certificate.
                  type: object
                  properties:
                    tlsCertificateOutputS3Uri: {description: A location such as s3://BUCKET/PREFIX., type: string, pattern: "^s3://[^/]+"}
                    customCertificateConfig:
                      type: object
                      required: [acmArn, domainName]
                      properties:
                        acmArn:
                          description: An ARN such as arn:aws:acm:REGION:ACCOUNT:certificate/ID.
                          type: string
                          pattern: ^arn:aws[a-z-]*:acm:[a-z0-9-]+:[0-9]{12}:certificate/[0-9a-fA-F-]+$
                        domainName: {<<: *objectName, description: A domain in lower case with no wildcard.}
                dnsConfig:
                  description: A Route 53 record for the certificate's domain.
                  type: object
                  required: [hostedZoneId]
                  properties: {hostedZoneId: {description: An id that begins with Z., type: string, pattern: "^Z[A-Z0-9]+$"}}
                pdSpec: &reported
                  description: Accepted so that newer HyperPod manifests apply. A condition reports that it has no effect.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                dynamoSpec: *reported
                inferenceGateway: *reported
                metricsCollectorResources: *reported
                metricsSidecarResources: *reported
                modelCacheConfig: *reported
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
